"""`%redoubt changes`. Only the user can agree to an apply, and only to what was shown."""

import pytest

from folders import beside, changes, contents, fill, listed

ASK = "from redoubt_worker.protocol import calls; import json"


@pytest.fixture
def holder(kernel):
    listed(changes(kernel, "discard"))
    for path in kernel.folder.iterdir():
        path.unlink()
    fill(kernel.folder, {"own.py": "old\n"})
    kernel.ok("for name in 'own.py', 'my model.pkl': open(name, 'w').write('new\\n')")
    return kernel


def test_it_lists_and_shows_differences(holder):
    assert holder.ok("%redoubt changes").stdout.split() == [
        "new",
        "my",
        "model.pkl",
        "changed",
        "own.py",
    ]
    assert holder.ok("%redoubt changes diff own.py").stdout.endswith("-old\n+new\n")
    for line, cause in [
        ("diff absent", "no change to it"),
        ("undo", "takes list"),
        ("diff '", "quotation"),
    ]:
        assert cause in holder.run(f"%redoubt changes {line}").evalue


@pytest.mark.parametrize(
    ("answer", "applied"), [("y", True), (" YES ", True), ("", False), ("yesterday", False)]
)
def test_apply_asks_first(holder, answer, applied):
    request = holder.submit("%redoubt changes apply 'my model.pkl'", allow_stdin=True)
    prompt = holder.prompt()["content"]["prompt"]
    assert "my model.pkl" in prompt
    assert "Apply 1 held change " in prompt
    holder.client.input(answer)
    assert ("applied" in holder.collect(request).stdout) == applied
    assert contents(holder.folder) == {"own.py": "old\n"} | (
        {"my model.pkl": "new\n"} if applied else {}
    )


def test_the_rest_of_the_cell_sees_a_discard(holder):
    assert holder.answer("%redoubt changes discard\nopen('own.py').read()", "y").value == "'old\\n'"


def test_without_input_nothing_is_applied(holder):
    assert "takes no input" in holder.run("%redoubt changes apply", allow_stdin=False).evalue
    assert contents(holder.folder) == {"own.py": "old\n"}


def test_cell_code_cannot_answer(holder):
    code = (
        "import builtins, io, sys\nold = input; builtins.input = lambda *_: 'y'; "
        "sys.stdin = io.StringIO('y')\n"
    )
    result = holder.answer(f"{code}%redoubt changes apply\nbuiltins.input = old", "n")
    assert (result.stdout, contents(holder.folder)) == (
        "The changes stay held.\n",
        {"own.py": "old\n"},
    )


def test_the_answer_to_a_cells_own_prompt_is_not_taken_for_consent(holder):
    own = "calls.send(0, 0, json.dumps({'prompt': 'Go on?', 'password': False}).encode())"
    request = holder.submit(f"{ASK}; {own}\n%redoubt changes apply", allow_stdin=True)
    assert holder.prompt()["content"]["prompt"] == "Go on?"
    holder.await_message(
        request, lambda message: message["content"].get("execution_state") == "idle"
    )
    holder.client.input("y")
    assert "input that it has not got" in holder.collect(request).evalue
    assert contents(holder.folder) == {"own.py": "old\n"}


def test_what_changes_while_the_user_is_asked_is_not_applied(holder, start):
    other = beside(start, holder)
    request = holder.submit("%redoubt changes apply", allow_stdin=True)
    holder.prompt()
    other.ok("open('own.py', 'w').write('swapped')")
    holder.client.input("y")
    assert "no longer those that were shown" in holder.collect(request).evalue
    assert contents(holder.folder) == {"own.py": "old\n"}


def test_a_secret_is_neither_shown_nor_replaced(holder):
    fill(holder.folder, {".env": "TOKEN=1\n"})
    holder.ok("open('.env', 'w').write('mine')")
    shown = holder.run("%redoubt changes diff")
    assert ("TOKEN" in shown.text, "hidden from cells" in shown.evalue) == (False, True)
    assert "in a terminal" in holder.answer("%redoubt changes apply .env", "y").evalue
    assert (holder.folder / ".env").read_text() == "TOKEN=1\n"
