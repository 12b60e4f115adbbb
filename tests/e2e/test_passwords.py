"""An answer to getpass is in nothing that an assistant or a later reader gets."""

import json

import pytest

PASSWORD = "hunter2 '\\\"/&-secret-long"
USES = [
    "raise ValueError(f'bad {word}')",
    "int(word)",
    "{}[word.encode()]",
    "open(word)",
    "import warnings; warnings.warn(word); 1 / 0",
    "import urllib.parse; raise OSError('https://u:' + urllib.parse.quote(word, safe=''))",
    "import json, urllib.parse as u; raise OSError(json.dumps(word), u.urlencode({'p': word}))",
    "import os; os.environ['TOKEN'] = word; os.path.exists(word); raise KeyError([word])",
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


def test_a_start_is_hidden_and_other_text_is_left_alone(fresh):
    ask(fresh)
    for answer in ("1234", "text"):
        fresh.answer("getpass.getpass();", answer)
    code = "print(word[:15], 51234.5, 1234); display({'image/png': 'a+1234+b'}, raw=True); 2"
    result = fresh.run(code, {"redoubt": {"keep_alive": True}})
    assert (result.stdout, result.value) == ("<password> 51234.5 <password>\n", "2")
    assert result.of_type("display_data")[0]["data"] == {"image/png": "a+1234+b"}
