"""--state and --resumable: a journal that a kernel on another machine can take over."""

import fcntl
import itertools
import os
import time

import pytest

from harness import PATIENCE, doubts, redoubt

TOKEN = "import os; token = os.urandom(8)"


@pytest.fixture
def shared(base):
    (base / "work/shared").mkdir(parents=True)
    return base / "work/shared"


@pytest.fixture
def on_a_new_machine(start, shared):
    """Each kernel has a state folder of its own."""
    return lambda *flags, **options: start(
        f"--state={shared}", "--session=s", *flags, cwd=shared.parent, **options
    )


def journals(shared):
    return sorted(shared.glob("folders/*/journals/*/journal"))


@pytest.mark.parametrize(("how", "flags"), [("kill", []), ("terminate", ["--resumable=r"])])
def test_another_machine_goes_on(on_a_new_machine, how, flags):
    first = on_a_new_machine(*flags)
    expected = first.value(f"{TOKEN}; token")
    getattr(first.process, how)()
    first.process.wait(PATIENCE)
    result = on_a_new_machine().run("token")
    assert (result.value, result.details["restored"], doubts(result)) == (expected, ["saved"], {})


def test_a_large_value_is_saved_before_its_reply(on_a_new_machine):
    first = on_a_new_machine()
    expected = first.value("import os; noise = os.urandom(100 << 20); noise[-8:]")
    first.kill()
    result = on_a_new_machine().run("noise[-8:]")
    assert (result.value, result.details["restored"]) == (expected, ["saved"])


def test_an_id_resumes_under_another_connection_file(start, shared):
    flags = [f"--state={shared}", "--resumable=r"]
    first = start(*flags, cwd=shared.parent)
    expected = first.value(f"{TOKEN}; token")
    first.kill()
    assert start(*flags, cwd=shared.parent).value("token") == expected


def test_a_move_says_once_where_the_held_changes_have_stayed(on_a_new_machine, base):
    def resume_on(machine):
        kernel = on_a_new_machine(env={"XDG_STATE_HOME": str(base / machine)})
        told = [kernel.ok(TOKEN).stderr for _ in range(2)]
        kernel.kill()
        return [("has moved" in text, f":{base}/a/redoubt. " in text) for text in told]

    silent = [(False, False)] * 2
    assert [resume_on(machine) for machine in "aab"] == [silent, silent, [(True, True), silent[0]]]


def test_a_shutdown_request_is_clean_even_if_resumable(on_a_new_machine):
    first = on_a_new_machine("--resumable=r")
    first.ok(TOKEN)
    first.stop()
    assert on_a_new_machine().run("token").ename == "NameError"


@pytest.mark.parametrize("files", ["guarded", "rw"])
def test_cells_do_not_see_it_in_their_folder(on_a_new_machine, shared, files):
    kernel = on_a_new_machine(f"--files={files}")
    kernel.ok(TOKEN)
    assert journals(shared)
    assert kernel.value("import glob; glob.glob('shared/folders/*')") == "[]"


def test_a_lock_on_the_journal_alone_keeps_others_out(on_a_new_machine, shared):
    """That is all that NFS shows of a kernel on another machine."""
    first = on_a_new_machine()
    first.ok(TOKEN)
    first.kill()
    (journal,) = journals(shared)
    before = journal.read_bytes()
    with journal.open("ab") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        second = on_a_new_machine(ready=False)
        assert second.process.wait(PATIENCE) == 1
        assert "'s' is in use" in second.log
        assert "1 more is in use" in redoubt("forget", "--all", f"--state={shared}").stderr
    assert journal.read_bytes() == before
    assert redoubt("forget", "--all", f"--state={shared}").returncode == 0
    assert not journals(shared)


def test_old_journals_expire_but_not_at_every_start(on_a_new_machine, shared):
    def age(*paths):
        for path in paths:
            os.utime(path, (0, time.time() - 8 * 24 * 3600))

    first = on_a_new_machine()
    first.ok(TOKEN)
    first.kill()
    (old,) = journals(shared)
    age(old)
    names = (f"--session=n{number}" for number in itertools.count())
    on_a_new_machine(next(names))
    assert old.exists()
    age(shared / "swept")
    on_a_new_machine(next(names))
    assert not old.exists()


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), ("file", "Not a dir")])
def test_a_folder_that_cannot_be_used_stops_the_start(start, base, name, cause):
    (base / "file").touch()
    kernel = start(f"--state={base / name}", ready=False)
    assert kernel.process.wait(PATIENCE) == 1
    assert "--state: " in kernel.log
    assert cause in kernel.log
