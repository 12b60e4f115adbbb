"""input(), getpass and the debugger."""

import pytest

from harness import plain


def test_input_and_getpass_ask_the_client(kernel):
    request = kernel.submit(
        "import getpass; print('first'); input('name? '), getpass.getpass()", allow_stdin=True
    )
    prompt = kernel.prompt()
    assert prompt["content"] == {"prompt": "name? ", "password": False}
    assert prompt["parent_header"]["msg_id"] == request
    kernel.client.input("é\n" + "x" * 200000)
    assert kernel.prompt()["content"]["password"] is True
    kernel.client.input("secret")
    result = kernel.collect(request)
    assert result.stdout == "first\n"
    assert kernel.value("_ == ('é\\n' + 'x' * 200000, 'secret')") == "True"


def test_control_d_is_the_end_of_input(kernel):
    assert kernel.answer("input()", "\x04").ename == "EOFError"


def test_a_reply_to_an_interrupted_prompt_is_not_taken_for_the_next(kernel):
    request = kernel.submit("input()", allow_stdin=True)
    old = kernel.prompt()
    kernel.interrupt()
    assert kernel.collect(request).ename == "KeyboardInterrupt"
    request = kernel.submit("input()", allow_stdin=True)
    kernel.prompt()
    kernel.client.session.send(
        kernel.client.stdin_channel.socket, "input_reply", {"value": "stale"}, old
    )
    kernel.client.input("fresh")
    assert kernel.collect(request).value == "'fresh'"


def debug(kernel, code, commands):
    request = kernel.submit(code, allow_stdin=True)
    for command in commands:
        assert "ipdb>" in kernel.prompt()["content"]["prompt"]
        kernel.client.input(command)
    return plain(kernel.collect(request).stdout)


def test_breakpoint_and_post_mortem_open_the_debugger(fresh):
    assert "42\n" in debug(
        fresh, "def f(n):\n    breakpoint()\n    return n\nf(21)", ["p n * 2", "c"]
    )
    fresh.run("def g(n): return n / 0\ng(17)")
    assert "34\n" in debug(fresh, "%debug", ["p n * 2", "q"])
    assert fresh.value("1") == "1"


@pytest.mark.parametrize("first", ["pdb", "IPython.core.debugger"])
def test_the_debugger_is_ipythons_whichever_is_imported_first(fresh, first):
    fresh.ok(f"import {first}; import pdb; from IPython.core import debugger")
    assert fresh.value("pdb.Pdb is debugger.Pdb is debugger.InterruptiblePdb") == "True"
