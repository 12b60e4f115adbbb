"""An assistant in the kernel of the user's notebook."""

import pytest

from assistants import SLEEP
from harness import IPYKERNEL_SPEC, redoubt


@pytest.fixture
def join(serve):
    return lambda kernel: serve(f"--existing={kernel.manager.connection_file}", policy=[])


def test_variables_are_shared_and_the_kernel_outlives_the_assistant(kernel, join):
    kernel.ok("users = 20")
    server = join(kernel)
    assert "users: int = 20" in server.call("context").text
    server.output("ours = users + 1")
    for outcome in (server.call("reset"), server.run("1", session="other")):
        assert outcome.failed
        assert "--existing" in outcome.text
    assert server.run("exit()").failed
    server.start(SLEEP)
    server.process.terminate()
    assert server.stop() == 0
    assert kernel.value("ours") == "21"


def test_cancelling_leaves_a_cell_of_the_users_alone(kernel, join):
    server = join(kernel)
    # The sleep is for an interrupt that should not be sent, and so has no event.
    users = kernel.submit("import time; input(); time.sleep(1)", allow_stdin=True)
    kernel.prompt()
    server.cancel(server.start(SLEEP, until="Waiting for the kernel"))
    assert server.ask("ping")["result"] == {}
    kernel.client.input("")
    assert kernel.collect(users).status == "ok"
    assert "was cancelled" in server.run("1").text


def test_a_restart_is_reported_and_followed(fresh, join):
    server = join(fresh)
    server.output("old = 1")
    fresh.manager.restart_kernel()
    fresh.wait_for_ready()
    text = server.run("old").text
    assert "ended or been restarted" in text
    assert "NameError" in text


@pytest.mark.parametrize("flag", ["--memory=8G", "--allow-host=example.org", "--idle=1m"])
def test_policy_flags_are_refused(flag):
    result = redoubt("mcp", "--existing=kernel.json", flag, input="")
    assert result.returncode == 2
    assert f"{flag.partition('=')[0]} cannot be given with --existing" in result.stderr


def test_another_kind_of_kernel_and_a_missing_file_are_refused(start, base):
    other = start(spec=IPYKERNEL_SPEC)
    for file, cause in ((other.manager.connection_file, "not Redoubt"), (base / "no", "No such")):
        result = redoubt("mcp", "--existing", file, input="")
        assert (result.returncode, result.stdout) == (1, "")
        assert cause in result.stderr
    assert other.run("1", silent=False).value == "1"
