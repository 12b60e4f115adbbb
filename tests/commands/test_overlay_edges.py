"""Where an overlay needs help: moved folders, mounts beneath the project, and odd file systems."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from folders import GUARDED, PRELUDE, commit, contents, fill, git, guarded, listed
from harness import PATIENCE, ROOT, wait_until
from users import PYTHON, User

NOTEBOOK = "--profile=notebook"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount")


def test_git_moves_a_folder(user):
    commit(user.folder, {"old/a.py": "1", "old/deep/b.py": "2"})
    done = user.redoubt("exec", GUARDED, "--", "sh", "-c", "git mv old new && git status --short")
    assert listed(done) == ["R old/a.py -> new/a.py", "R old/deep/b.py -> new/deep/b.py"]
    listed(user.redoubt("changes", "apply"))
    assert git(user.folder, "status", "--short") == done.stdout


def test_a_folder_is_not_moved_onto_one_with_files(user):
    fill(user.folder, {"a/x.py": "1", "b/y.py": "2"})
    result = user.confined("import os; os.rename('a', 'b')", GUARDED)
    assert ("Directory not empty" in result.stderr, result.held) == (True, [])


def test_a_layer_that_a_power_cut_has_left_opens_again(user):
    code = "import sys; open('a.py', 'w').write('1'); print(flush=True); sys.stdin.read()"
    command = [user.program, "exec", f"--python={PYTHON}", NOTEBOOK, "-c", code]
    with user.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        assert list(user.state.glob("folders/*/held/*/running/*/work/*/work")), "it is mounted"
        (launcher,) = Path(f"/proc/{owner.pid}/task/{owner.pid}/children").read_text().split()
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in owner.pid, int(launcher):
                os.kill(pid, number)
    assert guarded(user, "print(open('a.py').read())", NOTEBOOK).stdout == "1\n"


@contextlib.contextmanager
def mounting(user, *command):
    """From then on the user works in a mount namespace of the test's own, which `command` keeps."""
    with subprocess.Popen(["unshare", "--mount", *command], stdin=subprocess.PIPE) as keeper:
        mounts = Path(f"/proc/{keeper.pid}/mounts")
        try:
            wait_until(lambda: str(user.base) in mounts.read_text(), "the mount")
            enter = ["nsenter", f"--mount=/proc/{keeper.pid}/ns/mnt", f"--wdns={user.folder}"]
            user.own()
            user.prefix, user.own = [*enter, *user.prefix], lambda: None
            yield Path(f"/proc/{keeper.pid}/root{user.folder}")
        finally:
            keeper.terminate()
            keeper.wait(PATIENCE)


@pytest.fixture
def with_mount(user):
    fill(
        user.folder,
        {
            "top.py": "top",
            "src/own.py": "own",
            "deep/data/covered": "",
            "deep/beside.txt": "beside",
        },
    )
    fill(user.base / "disk", {"a.csv": "a", ".env": "secret"})
    script = f"mount --bind {user.base}/disk {user.folder}/deep/data && read line"
    with mounting(user, "sh", "-c", script) as folder:
        yield folder


@as_root
@pytest.mark.parametrize("mode", ["guarded", "scratch", "ro"])
def test_a_mount_beneath_the_project_is_seen_without_its_secrets(user, with_mount, mode):
    result = user.confined(f"{PRELUDE}print(contents())", f"--files={mode}")
    expected = contents(with_mount)
    assert expected.pop("deep/data/.env") == "secret"
    assert eval(result.stdout) == expected, result.stderr


@as_root
def test_writes_to_it_and_beside_it_are_guarded(user, with_mount):
    names = ["top.py", "src/own.py", "deep/data/a.csv"]
    new = ["deep/data/b.csv", "src/b.csv", "b.csv", "more/b.csv"]
    before = contents(with_mount)
    result = guarded(
        user, f"os.mkdir('more')\nfor name in {names + new}: Path(name).write_text('cell')"
    )
    assert sorted(result.held) == sorted(names)
    assert contents(with_mount) == before | {"more": None} | dict.fromkeys(new, "cell")
    assert (
        guarded(user, f"print({{open(name).read() for name in {names + new}}})").stdout
        == "{'cell'}\n"
    )
    listed(user.redoubt("changes", "apply"))
    assert (user.base / "disk/a.csv").read_text() == "cell"


def on_drive(user, files, users="all"):
    fill(user.base / "drive", files)
    server = ROOT / "tests/support/odd_file_system.py"
    return mounting(user, PYTHON, server, user.base / "drive", user.folder, users)


@as_root
def test_a_drive_with_fixed_modes_is_published_to_again_and_again(user):
    with on_drive(user, {"own.csv": "user"}):
        for count in range(1, 4):
            code = "os.makedirs('out', exist_ok=True); open('out/a.log', 'a').write('x')"
            assert guarded(user, code).held == []
            assert (user.base / "drive/out/a.log").read_text() == "x" * count
        assert guarded(user, "open('own.csv', 'a').write('!')").held == ["own.csv"]


@as_root
def test_no_case_of_a_secrets_name_leads_to_it(user):
    names = [
        ".ENV",
        ".Env",
        "CONFIG/id_rsa",
        "config/ID_rsa",
        "cOnfig/.eNv",
        ".GIT/config",
        ".git/CONFIG",
        ".git/config",
    ]
    code = (
        f"import os; print(sum(os.path.exists(n) and 'secret' in open(n).read() for n in {names}), "
        "open('A.CSV').read())"
    )
    files = dict.fromkeys([".env", "config/id_rsa", "config/.ENV"], "secret")
    with on_drive(
        user, files | {"a.csv": "data", ".git/config": "url = https://secret@example.org"}
    ):
        assert user.confined(code).stdout == "0 data\n"
        assert user.unconfined(code).stdout == f"{len(names)} data\n"
        assert "its file system ignores case" in user.confined(code, "--files=rw").stderr


@pytest.fixture
def root(base):
    return User(base, 0)


@as_root
def test_a_file_system_that_refuses_the_sandbox_stops_the_start_with_a_remedy(root):
    with on_drive(root, {"a.csv": ""}, users="owner"):
        result = root.confined("pass", GUARDED)
        assert (result.exit_code, "copy the project to a local disk" in result.stderr) == (
            125,
            True,
        )
