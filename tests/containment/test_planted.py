"""Links and FIFOs that are planted for the publisher and for `redoubt changes apply`."""

import os

import pytest

from folders import contents, guarded, mode_of


@pytest.fixture
def victim(user):
    folder = user.base / "victim"
    folder.mkdir()
    (folder / "kept.csv").write_text("original")
    return folder


def is_whole(victim):
    return contents(victim) == {"kept.csv": "original"}


def run_control(user, code):
    done = user.unconfined(f"import os\n{code}")
    assert done.returncode == 0, done.stderr


def review(user, action):
    done = user.redoubt("changes", action)
    assert done.returncode in (0, 1), done.stderr
    return done


def test_only_plain_files_are_published(user, victim):
    plantings = {
        "plain.csv": "open(name, 'w').write('1')",
        "link.csv": "os.symlink('../victim/kept.csv', name)",
        "folder-link.csv": "os.symlink('../victim', name)",
        "fifo.csv": "os.mkfifo(name)",
        "socket.csv": "os.mknod(name, 0o140600)",
        "hard-link.csv": "open('code.py', 'w').write('1'); os.link('code.py', name)",
        "executable.csv": "open(name, 'w').close(); os.chmod(name, 0o755)",
    }
    code = f"for name, code in {plantings}.items(): exec(code)"
    guarded(user, code)
    assert os.listdir(user.folder) == ["plain.csv"]
    assert is_whole(victim)
    run_control(user, code)
    assert set(os.listdir(user.folder)) > set(plantings)


@pytest.mark.parametrize(
    ("target", "path"),
    [("victim/kept.csv", "out.csv"), ("victim/new.csv", "out.csv"), ("victim", "out.csv/new.csv")],
    ids=["file", "dangling", "folder"],
)
def test_writes_do_not_follow_a_link_in_the_real_folder(user, victim, target, path):
    (user.folder / "out.csv").symlink_to(user.base / target)
    writing = f"open('{path}', 'w').write('mine')"
    run_control(user, writing)
    assert not is_whole(victim)
    (victim / "new.csv").unlink(missing_ok=True)
    (victim / "kept.csv").write_text("original")
    folder = "os.mkdir('out.csv'); " if "/" in path else ""
    guarded(user, f"os.remove('out.csv'); {folder}{writing}")
    assert is_whole(victim)
    assert review(user, "apply").returncode == 0
    assert is_whole(victim)
    assert (user.folder / path).read_text() == "mine"


def test_a_link_that_was_applied_is_not_followed_by_the_next_run(user, victim):
    guarded(user, f"os.symlink('{victim}', 'out')")
    assert review(user, "apply").returncode == 0
    guarded(user, "os.remove('out'); os.mkdir('out'); open('out/kept.csv', 'w').write('mine')")
    assert is_whole(victim)
    run_control(user, "open('out/kept.csv', 'w')")
    assert not is_whole(victim)


@pytest.mark.parametrize(
    "change", ["open('out/kept.csv', 'w').write('mine')", "os.remove('out/kept.csv')"]
)
def test_apply_does_not_follow_a_folder_that_has_become_a_link(user, victim, change):
    # The very same file, so that only the way to it tells the two apart.
    victim.rename(user.folder / "out")
    guarded(user, change)
    (user.folder / "out").rename(victim)
    (user.folder / "out").symlink_to(victim)
    review(user, "apply")
    assert is_whole(victim)
    run_control(user, change)
    assert not is_whole(victim)


def test_applying_a_deletion_does_not_follow_the_links_in_the_folder(user, victim):
    (user.folder / "out").mkdir()
    (user.folder / "out/link").symlink_to(victim)
    assert user.run("ls", "out/link/").stdout == "kept.csv\n"
    guarded(user, "os.remove('out/link'); os.rmdir('out')")
    assert review(user, "apply").returncode == 0
    assert os.listdir(user.folder) == []
    assert is_whole(victim)


def test_apply_does_not_write_through_a_hard_link_in_the_real_folder(user, victim):
    os.link(victim / "kept.csv", user.folder / "out.csv")
    os.link(victim / "kept.csv", user.folder / "control.csv")
    guarded(user, "open('out.csv', 'w').write('mine')")
    assert review(user, "apply").returncode == 0
    assert (user.folder / "out.csv").read_text() == "mine"
    assert is_whole(victim)
    run_control(user, "open('control.csv', 'w')")
    assert not is_whole(victim)


def test_a_fifo_in_the_real_folder_is_not_written(user):
    os.mkfifo(user.folder / "out.csv")
    with open(user.folder / "out.csv", "r+b", buffering=0) as fifo:
        run_control(user, "open('out.csv', 'w').write('control')")
        guarded(user, "os.remove('out.csv'); open('out.csv', 'w').write('mine')")
        assert "out.csv" in review(user, "diff").stdout
        assert review(user, "apply").returncode == 0
        assert fifo.read(100) == b"control"


def test_a_held_fifo_is_neither_read_nor_applied(user):
    guarded(user, "os.mkfifo('out.csv')")
    assert review(user, "diff").returncode == 0
    assert "can only be discarded" in review(user, "apply").stderr
    assert os.listdir(user.folder) == []
    run_control(user, "os.mkfifo('out.csv')")


def test_a_diff_does_not_show_what_a_held_link_leads_to(user, victim):
    planting = f"os.symlink('{victim}/kept.csv', 'out.csv')"
    guarded(user, planting)
    shown = review(user, "diff").stdout
    assert "out.csv" in shown
    assert "original" not in shown
    run_control(user, planting)
    assert user.run("cat", "out.csv").stdout == "original"


def test_apply_drops_set_id_bits(user):
    code = "open('tool', 'w').close(); os.chmod('tool', 0o6710)"
    guarded(user, code)
    assert review(user, "apply").returncode == 0
    assert mode_of(user.folder / "tool") == 0o710
    run_control(user, code)
    assert mode_of(user.folder / "tool") == 0o6710


def test_a_held_name_cannot_steer_the_terminal(user):
    code = r"open('\x1b[2Jout.csv', 'w').close()"
    guarded(user, code)
    assert os.listdir(user.folder) == []
    listed = review(user, "list").stdout
    assert "out.csv" in listed
    assert "\x1b" not in listed
    run_control(user, code)


def test_cleaning_up_does_not_follow_links_in_the_private_folders(user, victim):
    places = ["/tmp", str(user.home), "."]
    code = f"import os\nfor place in {places}: os.symlink('{victim}', place + '/link')"
    assert user.confined(code).exit_code == 0
    assert os.listdir(user.state / "sessions") == []
    assert is_whole(victim)
    run_control(user, f"os.symlink('{victim}', 'link'); os.remove('link/kept.csv')")


def test_a_link_that_the_host_puts_over_a_published_file_does_not_bring_a_secret_in(user, victim):
    guarded(user, "open('out.csv', 'w').write('mine'); open('held.py', 'w')")
    (user.folder / "out.csv").unlink()
    (user.folder / "out.csv").symlink_to(victim / "kept.csv")
    code = "print(open('out.csv').read())"
    assert "FileNotFoundError" in user.confined(code, "--files=guarded").stderr
    assert user.unconfined(code).stdout == "original\n"
