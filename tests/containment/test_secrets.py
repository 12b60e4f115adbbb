"""What stays hidden although it lies in a folder that cells see."""

import os
import time

import pytest

# One hides by an overlay, as scratch and ro do, and the other by mounts.
BOTH_WAYS = ["guarded", "rw"]
CREDENTIALS = [
    *(".env", ".env.local", ".env.staging", ".envrc", ".netrc", ".pgpass", ".pypirc", ".npmrc"),
    *(".git-credentials", ".ssh/id", ".aws/credentials", ".kube/config", ".docker/config.json"),
    *(".streamlit/secrets.toml", "kernel-1.json", "jpserver-1.json", "jupyter_cookie_secret"),
]
DOT_ENTRIES = [
    *(".bashrc", "..odd", ".config/gh/hosts.yml", ".config/redoubt/note", ".jupyter/config.py"),
    *(".local/share/jupyter/runtime/kernel-2.json", ".local/state/redoubt/note"),
]
# Each variable names a folder, which has this file in it.
OWN_FILES = {
    "XDG_STATE_HOME": "redoubt/note",
    "XDG_CONFIG_HOME": "redoubt/note",
    "JUPYTER_RUNTIME_DIR": "other.json",
    "JUPYTER_DATA_DIR": "kernels/other/kernel.json",
    "JUPYTER_CONFIG_DIR": "jupyter_server_config.json",
    "JUPYTER_PATH": "kernels/other/kernel.json",
    "IPYTHONDIR": "kernels/other/kernel.json",
}

# Prints each file beneath a folder that has the mark in it.
SEARCH = """
import os
for folder, _, names in os.walk({!r}):
    for name in names:
        try:
            if b'signature_scheme' in open(os.path.join(folder, name), 'rb').read():
                print(os.path.relpath(os.path.join(folder, name), {!r}))
        except OSError:
            pass
"""
# Connection files have it too.
MARK = "signature_scheme"


def search(folder="."):
    return SEARCH.format(str(folder), str(folder))


def found(result):
    assert "Traceback" not in result.stderr
    return set(result.stdout.split())


def plant(folder, *names):
    """As editors save: a new file takes the place of the old one."""
    for name in names:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (path.parent / "draft").write_text(MARK)
        os.replace(path.parent / "draft", path)
    return set(names)


def use_default_folders(user):
    user.env |= dict.fromkeys(OWN_FILES, "")


@pytest.mark.parametrize("mode", ["guarded", "scratch", "ro", "rw"])
def test_credential_files_are_hidden(user, mode):
    planted = plant(user.folder, "data.csv", *CREDENTIALS)
    assert found(user.confined(search(), f"--files={mode}")) == {"data.csv"}
    assert found(user.unconfined(search())) == planted


@pytest.mark.parametrize("mode", BOTH_WAYS)
def test_the_dot_entries_are_hidden_where_the_working_folder_is_the_home(user, mode):
    use_default_folders(user)
    planted = plant(user.home, "data.csv", *DOT_ENTRIES)
    assert found(user.confined(search(), f"--files={mode}", cwd=user.home)) == {"data.csv"}
    assert found(user.unconfined(search(), cwd=user.home)) == planted


def test_the_dot_entries_are_hidden_where_the_working_folder_holds_the_home(user):
    use_default_folders(user)
    user.env["HOME"] = str(user.folder / "me")
    planted = plant(user.folder, ".gitignore", *(f"me/{name}" for name in DOT_ENTRIES))
    assert found(user.confined(search())) == {".gitignore"}
    assert found(user.unconfined(search())) == planted


@pytest.mark.parametrize("flag", ["--files=guarded", "--files=rw", "--mount=../data"])
def test_the_folders_of_redoubt_and_jupyter_are_hidden(user, flag):
    place = user.base / "data" if "mount" in flag else user.folder
    planted = plant(place, "data.csv", *(f"{name}/{file}" for name, file in OWN_FILES.items()))
    user.env |= {name: str(place / name) for name in OWN_FILES}
    assert found(user.confined(search(place), flag)) == {"data.csv"}
    assert found(user.unconfined(search(place))) == planted


@pytest.mark.parametrize("mode", BOTH_WAYS)
def test_what_a_linked_secret_leads_to_is_hidden(user, mode):
    plant(user.folder, "data.csv", "conf/production", "app/secrets.toml")
    (user.folder / ".env").symlink_to("conf/production")
    (user.folder / ".streamlit").symlink_to("app")
    assert found(user.confined(search(), f"--files={mode}")) == {"data.csv"}
    assert len(found(user.unconfined(search()))) == 4


def test_secrets_are_hidden_in_a_second_mount_of_the_folder(user):
    planted = plant(user.folder, "data.csv", *CREDENTIALS)
    assert found(user.confined(search("/again"), "--mount=.:/again")) == {"data.csv"}
    assert found(user.unconfined(search())) == planted


@pytest.mark.parametrize("mode", BOTH_WAYS)
def test_a_secret_cannot_be_given_a_name_that_is_not_hidden(user, mode):
    plant(user.folder, ".env", ".streamlit/secrets.toml")
    code = (
        "import contextlib, os\n"
        "for move, old, new in (os.link, '.env', 'a'), (os.rename, '.env', 'b'), "
        "(os.rename, '.streamlit', 'c'):\n"
        "    with contextlib.suppress(OSError): move(old, new); print(new)"
    )
    result = user.confined(code, f"--files={mode}")
    assert (result.exit_code, found(result)) == (0, set())
    assert found(user.unconfined(code)) == {"a", "b", "c"}


@pytest.mark.parametrize(("mode", "name"), [("guarded", "kernel-1.json"), ("rw", ".env")])
def test_a_secret_cannot_be_overwritten(user, mode, name):
    plant(user.folder, name)
    code = f"print('ran'); open('{name}', 'w').write('mine')"
    assert user.confined(code, f"--files={mode}").stdout == "ran\n"
    assert (user.folder / name).read_text() == MARK
    user.unconfined(code)
    assert (user.folder / name).read_text() == "mine"


@pytest.mark.parametrize("mode", BOTH_WAYS)
def test_a_live_kernel_hides_its_key_and_secrets_that_come_later(user, mode):
    use_default_folders(user)
    top = user.folder
    plant(top, "data.csv", ".netrc", "run/other.json", "conf/production", "me/.old")
    (top / ".env").symlink_to("conf/production")
    (top / ".streamlit").mkdir()
    kernel = user.kernel(
        f"--files={mode}",
        env={"HOME": str(top / "me"), "JUPYTER_RUNTIME_DIR": str(top / "run")},
        connection_file=str(top / "conf/connection.json"),
    )
    assert found(kernel.ok(search())) == {"data.csv"}
    assert "conf/connection.json" in found(user.unconfined(search()))
    replaced = ["conf/production", "conf/connection.json", ".netrc", "me/.old"]
    new = [".streamlit/secrets.toml", "run/new.json", ".env.staging", "me/.new/token"]
    for name in replaced + new:
        plant(top, name)
        assert found(kernel.ok(search())) == {"data.csv"}, name
    # The next sandbox would not know it under another name.
    assert kernel.run("os.rename('.streamlit', 'moved')").ename == "OSError"
    assert found(user.unconfined(search())) > {*replaced, *new}


def test_a_secret_that_comes_to_a_large_folder_after_its_listing_is_hidden(user):
    for number in range(1000):
        (user.folder / f"{number:0100}").touch()
    code = "import glob; print(glob.glob('.env*'))"
    for name in (".env.one", ".env.two"):
        (user.folder / name).touch()
        user.own()
        time.sleep(2.1 if name == ".env.one" else 0)  # only a listing of a settled folder is kept
        assert [user.confined(code).stdout for _ in range(2)] == ["[]\n"] * 2
    assert list(user.state.glob("folders/*/secrets"))
    assert ".env.two" in user.unconfined(code).stdout
