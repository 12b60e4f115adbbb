"""The user's own startup files and settings."""

import pytest

from harness import redoubt


@pytest.fixture
def folder(base):
    (profile := base / "ipython/profile_default").joinpath("startup").mkdir(parents=True)
    (profile / "startup/README").write_text("not code")
    (profile / "ipython_config.py").write_text("# Settings\nc = get_config()  #noqa\n")
    return profile.parent


def test_they_apply_also_after_a_crash_and_nothing_else_is_shown(start, base, folder):
    profile = folder / "profile_default"
    (base / "linked.py").write_text("order.append('linked')")
    (base / "key").write_text("secret")
    (folder / "extensions").mkdir()
    (folder / "extensions/mine.py").write_text("def load_ipython_extension(s): s.push({'own': 1})")
    (profile / "history.sqlite").write_text("secret")
    (profile / "startup/10.py").write_text("order = ['first']")
    (profile / "startup/15.py").write_text("1 / 0")
    (profile / "startup/20.py").symlink_to(base / "linked.py")
    (profile / "startup/30.ipy").write_text("%precision 2")
    (profile / "startup/40.py").symlink_to(base / "key")
    (profile / "ipython_kernel_config.py").write_text(
        "c.InteractiveShellApp.extensions = ['mine']\nc.InteractiveShell.cache_size = 7\n"
        "c.InteractiveShell.ast_node_interactivity = 'none'"
    )
    flags = f"--ipython-dir={folder}", "--InteractiveShell.ast_node_interactivity=last_expr"
    kernel = start(*flags, "--checkpoints=off")
    assert "startup file 15.py has failed: ZeroDivisionError" in kernel.ok("1").stderr
    for _ in range(2):
        result = kernel.run("order, 1 / 3, own, get_ipython().cache_size")
        assert result.value == "(['first', 'linked'], 0.33, 1, 7)"
        assert "left out" not in result.stderr
        assert "error" not in result.types
        kernel.crash()
    assert kernel.ok("!grep -rl secret /run/redoubt/ipython").stdout == ""
    writing = "open('/run/redoubt/ipython/profile_default/startup/10.py', 'w')"
    assert "Read-only" in kernel.run(writing).evalue


def test_the_first_cell_says_that_they_are_left_out(start, folder):
    env = {"IPYTHONDIR": str(folder)}
    assert start(env=env).ok("1").stderr == ""
    (folder / "profile_default/startup/a.py").write_text("x = 1")
    kernel = start(env=env)
    assert f"--ipython-dir {folder};" in kernel.run("x").stderr
    assert kernel.ok("1").stderr == ""
    assert start("--ipython-dir=none", env=env).ok("1").stderr == ""


def test_a_folder_that_is_none_of_ipythons_is_named(base):
    assert f"{base} has no profile_default" in redoubt("policy", f"--ipython-dir={base}").stderr
