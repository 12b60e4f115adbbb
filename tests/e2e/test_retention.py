"""The saved values of all ended sessions stay within 4 GiB. The large files here are sparse."""

import fcntl
import json
import os
import time

import pytest

from harness import doubts, redoubt

GIB = 1 << 30
HOUR = 3600
TOKEN = "import os; token = os.urandom(8); token"

pytestmark = pytest.mark.no_checkpoints


def backdate(path, hours):
    os.utime(path, (0, time.time() - hours * HOUR), follow_symlinks=False)


def fill(session, *sizes):
    """Adds files of those sizes in GiB, the oldest first."""
    for number, size in enumerate(sizes):
        path = session / f"saved/large-{number}"
        with path.open("wb") as file:
            file.truncate(int(size * GIB))
        backdate(path, len(sizes) - number)


def kept(session):
    return sorted(int(path.name.split("-")[1]) for path in session.glob("saved/large-*"))


class State:
    def __init__(self, start, base, shared):
        self._start, self._work = start, base / "work"
        self._work.mkdir()
        self.env = {"XDG_STATE_HOME": str(base / "state")}
        self.path = base / ("shared" if shared else "state/redoubt")
        self.path.mkdir(parents=True)
        self._flags = [f"--state={self.path}"] if shared else []

    def start(self, name):
        return self._start(f"--session={name}", *self._flags, cwd=self._work, env=self.env)

    def session(self, name):
        (found,) = self.path.glob(f"folders/*/journals/session-{name}")
        return found

    def ended(self, name, hours, *sizes):
        """A session of another working folder, last used that many hours ago."""
        session = self.path / f"folders/{name}/journals/session-{name}"
        (session / "saved").mkdir(parents=True)
        (session / "journal").touch()
        backdate(session / "journal", hours)
        fill(session, *sizes)
        return session


@pytest.fixture
def state(start, base):
    return State(start, base, shared=False)


@pytest.fixture
def shared(start, base):
    return State(start, base, shared=True)


def test_a_start_removes_the_oldest_files_of_the_sessions_idle_longest(state):
    sessions = [state.ended("a", 2, 1, 1, 1), state.ended("b", 3, 0.25), state.ended("c", 1, 1.5)]
    state.start("new")
    assert list(map(kept, sessions)) == [[1, 2], [], [0]]
    assert all((session / "journal").exists() for session in sessions)


def test_nothing_goes_within_the_bound(state):
    sessions = [state.ended("a", 2, 1, 1), state.ended("b", 1, 2)]
    state.start("new").stop()
    assert list(map(kept, sessions)) == [[0, 1], [0]]


def test_a_session_counts_from_its_end_on(state):
    old = state.ended("old", 1, 3)
    kernel = state.start("busy")
    kernel.ok(TOKEN)
    fill(state.session("busy"), 2, 2, 1)
    state.start("other").stop()
    assert (kept(old), kept(state.session("busy"))) == ([0], [0, 1, 2])
    kernel.stop()
    assert (kept(old), kept(state.session("busy"))) == ([], [1, 2])


def test_a_session_that_resumes_keeps_its_values_however_old(state):
    first = state.start("s")
    expected = first.value(TOKEN)
    first.kill()
    fill(state.session("s"), 2)
    backdate(state.session("s") / "journal", 5)
    newer = state.ended("newer", 1, 4)
    result = state.start("s").run("token")
    assert (result.value, result.details["restored"]) == (expected, ["saved"])
    assert (kept(state.session("s")), kept(newer)) == ([0], [0])


def test_a_value_that_had_to_go_is_replayed(state):
    first = state.start("s")
    first.ok("import time")
    first.ok("time.sleep(0.6); slow = 42")
    first.stop()
    saved = state.session("s") / "saved"
    assert any(saved.iterdir())
    backdate(state.session("s") / "journal", 5)
    state.ended("newer", 1, 4)
    state.start("other")
    assert not any(saved.iterdir())
    result = state.start("s").run("%redoubt restore slow\nslow")
    assert (result.value, result.details["restored"], doubts(result)) == ("42", ["replay"], {})


def test_a_session_is_measured_again_after_it_was_used(state):
    first = state.start("s")
    first.ok(TOKEN)
    fill(state.session("s"), 1)
    first.kill()
    old = state.ended("old", 5, 2)
    state.start("other")
    second = state.start("s")
    os.truncate(state.session("s") / "saved/large-0", 3 * GIB)
    second.kill()
    state.start("another")
    assert (kept(state.session("s")), kept(old)) == ([0], [])


def test_a_file_past_the_bound_costs_no_other(state):
    sessions = [state.ended("old", 2, 1), state.ended("huge", 1, 1, 100)]
    state.start("new")
    assert list(map(kept, sessions)) == [[0], [0]]


def test_folders_among_the_values_count_and_links_are_not_followed(state):
    outside = state.ended("newer", 1, 3)
    odd = state.ended("odd", 2, 2)
    (odd / "saved/inner").mkdir()
    (odd / "saved/large-0").rename(odd / "saved/inner/large-0")
    (odd / "saved/link").symlink_to(outside / "saved")
    backdate(odd / "saved/link", 9)
    (odd / "saved/inner").chmod(0)
    state.start("new")
    assert (list((odd / "saved").iterdir()), kept(outside)) == ([], [0])


def test_a_shared_folder_is_cut_hourly_and_spares_killed_sessions(shared):
    def run(name):
        kernel = shared.start(name)
        kernel.ok(TOKEN)
        fill(shared.session(name), 3)
        return kernel

    run("killed").stop()
    run("killed").kill()
    run("older").stop()
    run("newer").stop()
    sessions = [shared.session(name) for name in ("killed", "older", "newer")]
    shared.start("soon")
    assert list(map(kept, sessions)) == [[0], [0], [0]]
    backdate(shared.path / "swept", 2)
    shared.start("later")
    assert list(map(kept, sessions)) == [[0], [], [0]]


def test_a_session_in_use_on_another_machine_is_spared(shared):
    busy, idle = shared.ended("busy", 2, 3, 3), shared.ended("idle", 1, 3, 3)
    for session in (busy, idle):
        (session / "shut-down").touch()
    with (busy / "journal").open("ab") as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        shared.start("new")
    assert (kept(busy), kept(idle)) == ([0, 1], [1])


def test_the_doctor_shows_the_total_and_the_bound(state):
    def detail():
        # Without a Python it tries no protection, which takes long.
        done = redoubt("doctor", "--json", "--python=/nonexistent", env=os.environ | state.env)
        (check,) = (each for each in json.loads(done.stdout)["checks"] if each["name"] == "saved")
        assert check["status"] == "ok"
        return check["detail"]

    state.ended("a", 1, 1, 2)
    assert detail() == "ended sessions keep 3 GiB of saved values, of at most 4 GiB"
    old = state.ended("b", 2, 2)
    assert "keep 5 GiB of saved values, of at most 4 GiB; the oldest go when" in detail()
    assert kept(old) == [0]
