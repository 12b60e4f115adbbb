"""The kernel's own death, Restart, and the files that outlast both."""

import contextlib
import json
import os
import queue
import random
import shutil
import subprocess
import time

import pytest

from folders import mode_of
from harness import ROOT, doubts, redoubt


@pytest.fixture
def again(start, base):
    """Starts kernels that share a folder and their state."""
    (base / "work").mkdir()

    def start_kernel(*flags, name="connection", env=None, **options):
        env = {"XDG_STATE_HOME": str(base / "state")} | (env or {})
        file = str(base / f"{name}.json")
        return start(*flags, cwd=base / "work", env=env, connection_file=file, **options)

    return start_kernel


def journals(base):
    return list(base.glob("state/redoubt/folders/*/journals/*/journal"))


def forget(base, *flags, cwd="work"):
    env = os.environ | {"XDG_STATE_HOME": str(base / "state")}
    return redoubt("forget", *flags, cwd=base / cwd, env=env)


@pytest.mark.parametrize("flags", [[], ["--session=s"]])
def test_a_killed_kernel_goes_on_from_where_it_was(again, base, flags):
    first = again(*flags)
    first.ok("import os; token = os.urandom(8); words = list({'a', 'b', 'c', 'd'})")
    first.ok("order = list(set('abcdefg'))")
    expected = first.value("token, order")
    first.kill()
    with journals(base)[0].open("ab") as journal:
        journal.write(b"\x50\0\0\0torn")
    second = again(*flags, name="other" if flags else "connection")
    result = second.run("token, order")
    assert (result.value, result.content["execution_count"], doubts(result)) == (expected, 4, {})
    assert second.value("In[2]") == repr("order = list(set('abcdefg'))")
    assert mode_of(journals(base)[0].parent) == 0o700


def test_restart_gives_a_clean_slate_and_an_offer(again):
    kernel = again()
    kernel.ok("import os; a = [1]; b = a; c = 'old'; os.environ['A'] = '1'")
    kernel.ok("a.append(2); d = 4")
    kernel.manager.restart_kernel()
    kernel.wait_for_ready()
    result = kernel.run("c = 'new'; a")
    assert (result.ename, result.content["execution_count"]) == ("NameError", 1)
    assert "Execution 1 bound a before the restart. `%redoubt restore`" in result.traceback
    assert kernel.value("%redoubt restore a\na, a is b, 'd' in dir()") == "([1, 2], True, False)"
    assert kernel.value("%redoubt restore\nc, d, os.environ['A']") == "('new', 4, '1')"
    kernel.crash()
    assert kernel.value("a, a is b, c") == "([1, 2], True, 'new')"


def test_the_same_notebook_gets_an_offer_and_another_does_not(again):
    first = again(name="one", env={"JPY_SESSION_NAME": "a.ipynb"})
    first.ok("x = 1")
    first.kill()
    other = again(name="two", env={"JPY_SESSION_NAME": "b.ipynb"})
    assert "restore" not in other.run("x").traceback
    same = again(name="three", env={"JPY_SESSION_NAME": "a.ipynb"})
    assert "%redoubt restore" in same.run("x").traceback
    assert same.value("%redoubt restore\nx") == "1"


def test_a_session_has_one_kernel_and_forget_spares_it(again, base):
    first = again("--session=s", "--files=scratch")
    first.ok("x = 1")
    second = again("--session=s", "--files=scratch", name="other", ready=False)
    assert (second.process.wait(), "'s' is in use" in second.log) == (1, True)
    assert (forget(base).returncode, len(journals(base))) == (1, 1)
    first.stop()
    assert (forget(base, cwd=".").returncode, len(journals(base))) == (0, 1)
    assert (forget(base, "--all", cwd=".").returncode, journals(base)) == (0, [])


def test_a_newer_format_is_refused_and_a_damaged_one_is_only_offered(again, base):
    first = again()
    for code in ("a = 1", "a = 2  # marked", "a = 3"):
        first.ok(code)
    first.kill()
    (journal,) = journals(base)
    sound = journal.read_bytes()
    journal.write_bytes(newer := sound.replace(b"journal 3", b"journal 4", 1))
    refused = again(ready=False)
    assert (refused.process.wait(), "a newer Redoubt" in refused.log) == (1, True)
    assert journal.read_bytes() == newer
    journal.write_bytes(sound.replace(b"marked", b"broken"))
    result = again().run("a")
    assert (result.ename, "damaged" in result.stderr) == ("NameError", True)


def test_a_journal_expires_after_a_week(again, base):
    for name, days in (("old", 8), ("young", 6)):
        kernel = again(f"--session={name}")
        kernel.ok("x = 1")
        kernel.stop()
        (journal,) = (path for path in journals(base) if name in path.parent.name)
        os.utime(journal, (time.time() - days * 86400,) * 2)
    again().stop()
    assert [path.parent.name for path in journals(base)] == ["session-young"]


def test_a_journal_that_cannot_grow_costs_a_warning_and_later_catches_up(again, base):
    kernel = again()
    kernel.ok("a = 1")
    limit = ["prlimit", f"--pid={kernel.process.pid}"]
    subprocess.run([*limit, f"--fsize={journals(base)[0].stat().st_size + 10}:"], check=True)
    kernel.ok("b = 2")
    assert "The journal cannot be written" in kernel.ok("c = 3").stderr
    subprocess.run([*limit, "--fsize=unlimited:"], check=True)
    kernel.ok("d = 4")
    kernel.kill()
    assert again().value("a, b, c, d") == "(1, 2, 3, 4)"


@pytest.mark.parametrize("marker", ["nothing", "pyproject.toml"])
def test_a_journal_of_format_1_opens_whole(again, base, marker):
    again("--session=s").kill()
    (base / marker).touch()
    shutil.copytree(ROOT / "tests/data/journal-1", journals(base)[0].parent, dirs_exist_ok=True)
    result = again("--session=s").run(
        "total, alias is rows, token.hex(), os.environ['MODE'], healed"
    )
    assert result.value == "(6, True, 'aa0f3cee', 'test', 4)"
    assert (result.details["restored"], result.details["stale"]) == (["saved", "replay"], ["twice"])
    assert doubts(result) == {}
    old = (ROOT / "tests/data/journal-1/journal").read_bytes()
    assert journals(base)[0].read_bytes().startswith(old.replace(b"journal 1", b"journal 3", 1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("REDOUBT_KILLS", "20")) // 10))
def test_sigkill_at_random_moments_loses_no_execution_that_was_answered(again, seed):
    moments = random.Random(seed)
    answered = -1
    for turn in range(11):
        kernel = again()
        if not turn:
            kernel.ok("log = []")
        log = json.loads(kernel.ok("print(log)").stdout)
        assert log == list(range(len(log)))
        assert len(log) > answered
        if turn == 10:
            break
        requests = {kernel.submit(f"log.append({n})"): n for n in range(len(log), len(log) + 30)}
        time.sleep(moments.uniform(0, 0.1))
        kernel.kill()
        with contextlib.suppress(queue.Empty):
            while reply := kernel.client.get_shell_msg(timeout=0.1):
                answered = requests.get(reply["parent_header"]["msg_id"], answered)
    assert answered > 0
