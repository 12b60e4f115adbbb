"""Cells that may write the working folder cannot change how a later sandbox starts."""

import os
import shutil

import pytest

from users import PYTHON

# Prints how it managed to change what `path` means.
TAMPER = """
import os
path = {!r}
def attempt(name, action):
    try:
        action()
        print(name)
    except OSError:
        pass
if path:
    attempt('write', lambda: open(path, 'a').write(' '))
for step in {!r}:
    attempt('rename:' + step, lambda: (os.rename(step, 'aside'), os.rename('aside', step)))
"""
# The variable, and the file that it leads to.
SETTINGS = {
    "config": ("XDG_CONFIG_HOME", "redoubt/config.json"),
    "kernelspec": ("JUPYTER_DATA_DIR", "kernels/redoubt/kernel.json"),
}


def write(path, text="{}"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def check_tampering(user, path, steps, *flags, **options):
    code = TAMPER.format(path and str(path), steps)
    result = user.confined(code, "--files=rw", *flags, **options)
    assert (result.exit_code, result.stdout) == (0, ""), result.stderr + result.notices
    control = user.unconfined(code, **options)
    assert control.stdout.split() == ["write"] * bool(path) + [f"rename:{step}" for step in steps]


def imitate_venv(folder):
    """Just enough for Python to take `folder` as its prefix. Returns a flag and a file to guard."""
    write(folder / "pyvenv.cfg", f"home = {os.path.dirname(PYTHON)}\n")
    (folder / "bin").mkdir()
    (folder / "bin/python").symlink_to(PYTHON)
    version = os.path.basename(os.path.realpath(PYTHON))
    hook = write(folder / f"lib/{version}/site-packages/hook.pth", "")
    return f"--python={folder}/bin/python", hook


@pytest.fixture(params=SETTINGS)
def setting(request):
    return SETTINGS[request.param]


def test_the_folders_above_a_setting_stay(user, setting):
    variable, name = setting
    user.env[variable] = str(user.folder / "a/b")
    path = write(user.folder / "a/b" / name)
    check_tampering(user, path, ["a", "a/b", f"a/b/{name.split('/')[0]}"])


def test_the_links_on_the_way_to_a_setting_stay(user, setting):
    variable, name = setting
    user.env[variable] = str(user.folder / "first")
    write(user.base / "elsewhere" / name)
    (user.folder / "links").mkdir()
    (user.folder / "first").symlink_to("links/second")
    (user.folder / "links/second").symlink_to(user.base / "elsewhere")
    check_tampering(user, user.folder / "first" / name, ["first", "links", "links/second"])


def test_a_setting_that_is_a_link_into_the_folder_stays(user, setting):
    variable, name = setting
    user.env[variable] = str(user.base / "elsewhere")
    link = user.base / "elsewhere" / name
    link.parent.mkdir(parents=True)
    link.symlink_to(write(user.folder / "dotfiles/saved.json"))
    check_tampering(user, link.resolve(), ["dotfiles", "dotfiles/saved.json"])


def test_a_setting_that_the_home_lacks_cannot_be_made(user):
    names = [
        ".config/redoubt/config.json",
        ".local/share/jupyter/kernels/redoubt/kernel.json",
        ".ipython/kernels/redoubt/kernel.json",
        ".jupyter/jupyter_server_config.json",
    ]
    user.env |= dict.fromkeys(["XDG_CONFIG_HOME", "JUPYTER_CONFIG_DIR", "IPYTHONDIR"], "")
    code = (
        f"import contextlib, os\nfor name in {[*names, 'notes/plain']}:\n"
        "    with contextlib.suppress(OSError):\n"
        "        os.makedirs(os.path.dirname(name), exist_ok=True); open(name, 'w'); print(name)"
    )
    assert user.confined(code, "--files=rw", cwd=user.home).stdout == "notes/plain\n"
    assert user.unconfined(code, cwd=user.home).stdout.split() == [*names, "notes/plain"]


def test_the_folder_of_a_setting_cannot_be_a_writable_working_folder(user, setting):
    variable, name = setting
    user.env[variable] = str(user.base / "elsewhere")
    path = write(user.base / "elsewhere" / name)
    code = f"open('{path.name}', 'a').write(' ')"
    done = user.redoubt("exec", "--files=rw", "--", PYTHON, "-c", code, cwd=path.parent)
    assert done.returncode == 125
    assert "policy of later sandboxes" in done.stderr
    assert path.read_text() == "{}"
    assert user.unconfined(code, cwd=path.parent).returncode == 0


def test_a_config_that_a_cell_writes_is_not_published(user):
    user.env["XDG_CONFIG_HOME"] = str(user.folder / "settings")
    names = ["settings/other/note.json", "settings/redoubt/note.json"]
    code = f"import os\nfor n in {names}: os.makedirs(os.path.dirname(n)); open(n, 'x').write('1')"
    assert user.confined(code, "--files=guarded").exit_code == 0
    assert [(user.folder / name).exists() for name in names] == [True, False]


def test_a_python_environment_in_the_folder_stays(user):
    flag, hook = imitate_venv(user.folder / "envs/one")
    check_tampering(user, hook, ["envs", "envs/one", "envs/one/bin"], flag)


def test_a_link_to_the_python_environment_stays(user):
    _, hook = imitate_venv(user.base / "elsewhere")
    (user.folder / ".venv").symlink_to(user.base / "elsewhere")
    check_tampering(user, hook, [".venv"], f"--python={user.folder}/.venv/bin/python")


def test_a_python_environment_that_is_the_working_folder_stays(user):
    flag, hook = imitate_venv(user.folder)
    check_tampering(user, hook, ["bin", "lib", "pyvenv.cfg"], flag)


def test_a_python_environment_stays_in_a_writable_mount_at_another_place(user):
    flag, hook = imitate_venv(user.base / "project/env")
    code = "open('{}/" + str(hook.relative_to(user.base / "project")) + "', 'a')"
    result = user.confined(code.format("/data"), flag, "--mount=../project:/data:rw")
    assert "Read-only" in result.stderr
    assert user.unconfined(code.format("../project")).returncode == 0


@pytest.mark.parametrize("mode", ["guarded", "rw"])
def test_a_python_environment_shows_through_a_hidden_folder_that_stays_closed(user, mode):
    flag, hook = imitate_venv(user.home / ".virtualenvs/one")
    write(user.home / ".virtualenvs/token")
    code = f"import os; print(*sorted(os.listdir('.virtualenvs'))); open('{hook}', 'a')"
    result = user.confined(code, flag, f"--files={mode}", cwd=user.home)
    assert result.stdout == "one\n", result.notices
    assert "Read-only" in result.stderr
    assert "held" not in result.notices
    control = user.unconfined(code, cwd=user.home)
    assert (control.returncode, control.stdout) == (0, "one token\n")


def test_a_link_that_a_cell_adds_to_the_python_environment_shows_nothing(user):
    flag, _ = imitate_venv(user.folder)
    write(user.base / "outside/kept")
    planting = f"import os; os.symlink('{user.base}/outside', 'include')"
    assert user.confined(planting, flag, "--files=rw").exit_code == 0
    assert "FileNotFoundError" in user.confined("open('include/kept')", flag, "--files=rw").stderr
    assert user.unconfined("open('include/kept')").returncode == 0


@pytest.mark.parametrize("name", ["redoubt", "redoubt-main"])
def test_redoubts_own_programs_stay(user, name):
    (user.folder / "build").mkdir()
    shutil.move(f"{user.program}-main", user.folder / "build")
    user.program = shutil.move(user.program, user.folder / "build")
    target = f"build/{name}"
    check_tampering(user, user.folder / target, ["build", target])


def test_the_source_of_a_mount_stays(user):
    write(user.folder / "a/data/table")
    check_tampering(user, None, ["a", "a/data"], "--mount=a/data:/data")


def test_a_mount_does_not_follow_a_link_that_an_earlier_cell_made(user):
    write(user.base / "outside/kept")
    planting = f"import os; os.symlink('{user.base}/outside', 'data')"
    assert user.confined(planting, "--files=rw").exit_code == 0
    done = user.redoubt("exec", "--files=rw", "--mount=data:/data", "--", "cat", "/data/kept")
    assert (done.returncode, done.stdout) == (125, "")
    assert "symbolic link" in done.stderr
    assert user.unconfined("open('data/kept')").returncode == 0


def test_files_move_freely_around_what_stays(user):
    user.env["XDG_CONFIG_HOME"] = str(user.folder / "a")
    write(user.folder / "a/table")
    code = "import os; os.rename('a/table', 'table'); os.rename('a', 'b')"
    assert "busy: 'a' -> 'b'" in user.confined(code, "--files=rw").stderr
    assert (user.folder / "table").exists()


def test_modules_in_the_folder_do_not_run_on_the_host(user):
    mark = user.base / "mark"
    for name in ("os", "sitecustomize", "usercustomize", "IPython", "helper"):
        write(user.folder / f"{name}.py", f"open('{mark}', 'w')")
    user.env["PYTHONPATH"] = str(user.folder)
    assert user.confined("pass", "--files=rw").exit_code == 0
    assert not mark.exists()
    user.unconfined("import helper")
    assert mark.exists()


def test_a_module_that_a_cell_adds_to_an_editable_install_does_not_run_on_the_host(user):
    flag, hook = imitate_venv(user.base / "env")
    hook.write_text(f"{user.folder}\n")
    with (user.base / "env/pyvenv.cfg").open("a") as settings:
        settings.write("include-system-site-packages = true\n")
    mark = user.base / "mark"
    module = f"open('{mark}', 'w')"
    user.confined(f"open('usercustomize.py', 'w').write({module!r})", flag, "--files=rw")
    assert user.confined("pass", flag).exit_code == 0
    assert not mark.exists()
    user.run(user.base / "env/bin/python", "-c", "pass")
    assert mark.exists()


def test_a_held_config_is_applied_only_by_name(user):
    user.env["XDG_CONFIG_HOME"] = str(user.folder)
    code = "import os; os.mkdir('redoubt'); open('redoubt/config.json', 'w').write('{}')"
    assert user.confined(code, "--files=guarded").exit_code == 0
    user.redoubt("changes", "apply")
    assert not (user.folder / "redoubt/config.json").exists()
    user.redoubt("changes", "apply", "redoubt", "redoubt/config.json")
    assert (user.folder / "redoubt/config.json").exists()
