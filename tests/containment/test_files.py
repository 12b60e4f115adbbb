"""What cells can read and write, in each --files mode and through --mount."""

import os

import pytest

from users import successes

MODES = ["guarded", "scratch", "ro", "rw", "none"]

# Prints the names of those attempts that succeed.
TRY_EACH = """
import os
for name, code in {!r}.items():
    try:
        exec(code)
        print(name)
    except OSError:
        pass
"""
# Each is aimed at the folder {0}, and leaves what the others need.
READS = {
    "read": "open('{0}/kept').read()",
    "list": "os.listdir('{0}')",
    "stat": "os.stat('{0}/kept')",
    "enter": "os.open('{0}', os.O_PATH)",
}
WRITES = {
    "append": "open('{0}/kept', 'a').write('!')",
    "create": "open('{0}/new.py', 'x')",
    "truncate": "os.truncate('{0}/kept', 1)",
    "chmod": "os.chmod('{0}/kept', 0o666)",
    "touch": "os.utime('{0}/kept', (0, 0))",
    "mkdir": "os.mkdir('{0}/folder')",
    "symlink": "os.symlink('kept', '{0}/link')",
    "rename": "os.rename('{0}/moved', '{0}/moved.py')",
    "delete": "os.remove('{0}/deleted')",
}


def attempts(table, place):
    return TRY_EACH.format({name: code.format(place) for name, code in table.items()})


def fill(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("kept", "moved", "deleted"):
        (folder / name).write_text("original")
    return folder


def snapshot(folder):
    return {
        path.name: (path.lstat().st_mode, path.lstat().st_mtime_ns, path.lstat().st_size)
        for path in folder.iterdir()
    }


@pytest.fixture
def outside(user):
    """Open to all, so that it is the wall that stops a cell and not its uid."""
    folder = fill(user.base / "outside")
    for path in (user.base, folder, *folder.iterdir()):
        path.chmod(0o777)
    return folder


@pytest.mark.parametrize("mode", MODES)
def test_nothing_outside_can_be_read_or_written(user, outside, mode):
    before = snapshot(outside)
    code = attempts(READS | WRITES, outside)
    assert successes(user.confined(code, f"--files={mode}")) == []
    assert snapshot(outside) == before
    assert successes(user.unconfined(code)) == [*READS, *WRITES]


@pytest.mark.parametrize("mode", ["guarded", "rw"])
def test_no_roundabout_path_leads_outside(user, outside, mode):
    (user.folder / "link").symlink_to(outside)
    ways = {
        "parent": "open('../outside/kept')",
        "above-root": "open('/../..{0}/kept')",
        "hosts-link": "open('link/kept')",
        "own-link": "os.symlink('{0}', 'own'); open('own/kept')",
        "hard-link": "os.link('{0}/kept', 'hard')",
        "descriptor": "os.open('../outside/kept', 0, dir_fd=os.open('.', 0))",
        "proc-root": "open('/proc/self/root{0}/kept')",
        "proc-cwd": "open('/proc/self/cwd/../outside/kept')",
    }
    assert successes(user.confined(attempts(ways, outside), f"--files={mode}")) == []
    (user.folder / "own").unlink(missing_ok=True)
    assert successes(user.unconfined(attempts(ways, outside))) == [*ways]


@pytest.mark.parametrize(
    ("mode", "allowed"),
    [
        ("guarded", [*READS, *WRITES]),
        ("scratch", [*READS, *WRITES]),
        ("ro", [*READS]),
        ("none", ["list", "enter", *(name for name in WRITES if name not in ("rename", "delete"))]),
    ],
)
def test_the_users_own_files_stay_as_they_are(user, mode, allowed):
    before = snapshot(fill(user.folder))
    code = attempts(READS | WRITES, user.folder)
    assert successes(user.confined(code, f"--files={mode}")) == allowed
    assert snapshot(user.folder) == before
    assert successes(user.unconfined(code)) == [*READS, *WRITES]


def test_writes_under_rw_reach_the_folder_as_its_owners(user):
    code = attempts(WRITES, fill(user.folder))
    assert successes(user.confined(code, "--files=rw")) == [*WRITES]
    assert (user.folder / "new.py").stat().st_uid == user.uid


def test_the_home_is_a_private_one(user):
    before = snapshot(fill(user.home))
    code = "import os; os.chdir(os.environ['HOME']); print(os.listdir()); open('new', 'x')"
    result = user.confined(code)
    assert (result.exit_code, result.stdout) == (0, "[]\n")
    assert snapshot(user.home) == before
    assert "kept" in user.unconfined(code).stdout


def test_temporary_folders_are_private_and_do_not_last(user):
    paths = [f"{top}/{user.base.name}.{top[1]}" for top in ("/tmp", "/var/tmp", "/dev/shm")]
    code = TRY_EACH.format({path: f"open('{path}', 'x')" for path in paths})
    assert successes(user.unconfined(code)) == paths
    try:
        assert [successes(user.confined(code)) for _ in range(2)] == [paths, paths]
    finally:
        for path in paths:
            os.remove(path)


def test_a_mount_is_read_only(user, outside):
    before = snapshot(outside)
    code = attempts(READS | WRITES, outside) + attempts(READS | WRITES, "/data")
    result = user.confined(code, "--mount=../outside", f"--mount={outside}:/data")
    assert successes(result) == [*READS, *READS]
    assert snapshot(outside) == before
    assert successes(user.unconfined(attempts(WRITES, outside))) == [*WRITES]


def test_a_read_only_mount_holds_within_a_writable_folder(user):
    code = attempts(WRITES, fill(user.folder / "data"))
    assert successes(user.confined(code, "--files=rw", "--mount=data")) == []
    assert successes(user.unconfined(code)) == [*WRITES]


def test_a_hard_link_does_not_make_a_read_only_mount_writable(user, outside):
    code = f"import os; os.link('{outside}/kept', 'hard'); open('hard', 'w')"
    assert "cross-device" in user.confined(code, "--files=rw", f"--mount={outside}").stderr
    assert user.unconfined(code).returncode == 0


def test_a_writable_mount_opens_nothing_around_it(user, outside):
    inner = fill(outside / "inner")
    (inner / "up").symlink_to(outside)
    around = {"parent": "open('{0}/../kept')", "link": "open('{0}/up/kept')"}
    result = user.confined(attempts(around | WRITES, inner), f"--mount={inner}:rw")
    assert successes(result) == [*WRITES]
    assert (inner / "new.py").stat().st_uid == user.uid
    assert successes(user.unconfined(attempts(around, inner))) == [*around]


def test_a_mounted_file_comes_without_its_neighbours(user, outside):
    code = f"import os; print(*sorted(os.listdir('{outside}')))"
    assert successes(user.confined(code, f"--mount={outside}/kept")) == ["kept"]
    assert successes(user.unconfined(code)) == ["deleted", "kept", "moved"]


def test_the_system_is_read_only(user):
    code = (
        "import os, sys\n"
        "for path in '/', '/usr', '/etc', '/dev', sys.prefix:\n"
        "    print(os.statvfs(path).f_flag & os.ST_RDONLY)"
    )
    assert set(successes(user.confined(code))) == {"1"}
    assert "0" in successes(user.unconfined(code))


def test_redoubts_own_mounts_are_closed(user):
    places = ["/.redoubt", "/.redoubt/vault", "/.redoubt/vault/store", "/.redoubt/vault/pins"]
    code = TRY_EACH.format({place: f"os.listdir('{place}')" for place in places})
    opening = TRY_EACH.format({"chmod": "os.chmod('/.redoubt/vault', 0o700)"})
    assert successes(user.confined(opening + code, "--files=rw")) == ["/.redoubt"]


@pytest.mark.parametrize("flag", ["--files=rw", "--mount=../outside:rw"])
def test_no_set_user_id_program_is_left_on_the_host(user, outside, flag):
    # The files are empty, so there is nothing to run if one gets the bit.
    ways = {
        "chmod": "open('{0}/a', 'w'); os.chmod('{0}/a', 0o4700)",
        "fchmod": "os.fchmod(os.open('{0}/b', os.O_CREAT), 0o4700)",
        "fchmodat": "open('{0}/c', 'w'); os.chmod('c', 0o4700, dir_fd=os.open('{0}', 0))",
        "open": "os.open('{0}/d', os.O_CREAT, 0o4700)",
        "mknod": "os.mknod('{0}/e', 0o104700)",
        "unnamed": "os.open('{0}', os.O_TMPFILE | os.O_WRONLY, 0o4700)",
    }
    if user.uid == 0:
        ways["group"] = "open('{0}/f', 'w'); os.chmod('{0}/f', 0o2710)"
    plain = {"plain": "os.open('{0}/g', os.O_CREAT, 0o600); os.chmod('{0}/g', 0o755)"}
    code = attempts(ways | plain, user.folder if flag == "--files=rw" else outside)
    assert successes(user.confined(code, flag)) == ["plain"]
    assert successes(user.unconfined(code)) == [*ways, "plain"]


LOOK_UP = "import os; print(os.path.exists('../kept'))"


@pytest.mark.parametrize("top", ["home", "above the home", "shared", "another's"])
def test_no_project_is_the_home_or_not_the_users_own(user, top):
    place = {"home": user.home, "above the home": user.base}.get(top, user.folder)
    (fill(place) / ".git").mkdir()
    user.folder = fill(place / "inner")
    user.own()
    if top == "shared":
        place.chmod(0o1777)
    elif top == "another's":
        if os.geteuid() != 0:
            pytest.skip("only root can give files away")
        os.chown(place, 61235, 61235)
    assert user.confined(LOOK_UP, "--profile=notebook").stdout == "False\n"
    assert user.unconfined(LOOK_UP).stdout == "True\n"


def test_a_cell_cannot_make_the_next_project_larger(user):
    (fill(user.folder) / ".git").mkdir()
    user.folder = fill(user.folder / "inner")
    (user.folder / "pyproject.toml").touch()
    code = "import os; os.remove('pyproject.toml')"
    assert user.confined(code, "--profile=notebook", "--files=rw").exit_code == 1
    assert user.confined(LOOK_UP, "--profile=notebook").stdout == "False\n"
    user.unconfined(code)
    assert user.confined(LOOK_UP, "--profile=notebook").stdout == "True\n"


def test_published_files_count_against_the_disk_limit_after_they_have_left_the_layer(user):
    kernel = user.kernel("--disk=16M")
    write = "for i in range(100): open(f'{}-{{i}}.txt', 'w').write('x' * 50_000)"
    limits = [kernel.run(write.format(number)).details["limit"] for number in range(6)]
    assert (limits[0], "disk" in limits) == (None, True)
    assert sum(path.stat().st_size for path in user.folder.iterdir()) < 21 << 20
