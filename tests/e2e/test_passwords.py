"""An answer to getpass is in nothing that an assistant or a later reader gets."""

import json

import pytest

PASSWORD = "hunter2-'\\é-secret"
USES = [
    "raise ValueError(f'bad {word}')",
    "int(word)",
    "{}[word.encode()]",
    "open(word)",
    "import warnings; warnings.warn(word); 1 / 0",
    "import urllib.parse; raise OSError('https://u:' + urllib.parse.quote(word, safe=''))",
    "import os; os.environ['TOKEN'] = word; os.makedirs(word); raise KeyError([word])",
]


def ask(kernel):
    kernel.answer("import getpass; word = getpass.getpass()", PASSWORD)


def everything(result):
    return json.dumps(
        [result.reply["metadata"], result.content, *(m["content"] for m in result.messages)]
    )


@pytest.mark.parametrize("use", USES)
def test_it_is_in_no_error_no_context_and_no_journal(fresh, use):
    ask(fresh)
    failed = fresh.run(use)
    assert failed.status == "error"
    assert "hunter2" not in everything(failed)
    fresh.ok("import sys; sys.stash = word")
    fresh.ok("copy = __import__('os').urandom(1) and sys.stash")
    assert "hunter2" not in everything(fresh.ask("redoubt_context_request"))
    assert "hunter2" not in fresh.ok("%redoubt context").text
    fresh.await_saves()
    kept = [path for path in fresh.state.glob("folders/*/journals/**/*") if path.is_file()]
    assert kept
    assert [path for path in kept if b"hunter2" in path.read_bytes()] == []


def test_the_user_can_print_it_and_a_program_cannot(fresh):
    ask(fresh)
    assert fresh.ok("print(word)").stdout == PASSWORD + "\n"
    result = fresh.run("print(word); display(word); word", {"redoubt": {"keep_alive": True}})
    assert result.stdout == "<password>\n"
    assert "hunter2" not in everything(result)
