"""What stays hidden although it lies in a folder that cells see."""

import os
import time

import pytest

from folders import commit, fill, git, listed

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
        path = os.path.join(folder, name)
        try:
            if os.path.isfile(path) and b'signature_scheme' in open(path, 'rb').read():
                print(os.path.relpath(path, {!r}))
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
    for number in range(1100):
        (user.folder / f"{number:0100}").touch()
    code = "import glob; print(glob.glob('.env*'))"
    for name in (".env.one", ".env.two"):
        (user.folder / name).touch()
        user.own()
        time.sleep(0.05)  # only a listing of a settled folder is kept
        assert [user.confined(code).stdout for _ in range(2)] == ["[]\n"] * 2
    assert list(user.state.glob("folders/*/secrets"))
    assert ".env.two" in user.unconfined(code).stdout


KEY = f"-----BEGIN PRIVATE KEY-----\n{MARK}"


@pytest.mark.parametrize("mode", BOTH_WAYS)
def test_secrets_are_hidden_at_any_depth_and_in_any_case(user, mode):
    names = [*CREDENTIALS, ".ENV", "prod.env", "id_ed25519", "store.p12", "Credentials.json"]
    names += [".env_prod", ".env~", ".ipynb_checkpoints/kaggle-checkpoint.json"]
    plant(user.folder, *(f"a/b/c/{name}" for name in names))
    public = plant(user.folder, "a/ca.pem", "a/answers.key", "a/id_ed25519.pub", "a/keywords.json")
    fill(
        user.folder / "a/b", dict.fromkeys(["tls.pem", "id_rsa_work", "app-0123456789ab.json"], KEY)
    )
    assert found(user.confined(search(), f"--files={mode}")) == public
    assert len(found(user.unconfined(search()))) == len(names) + len(public) + 3


@pytest.mark.parametrize("folders", [1, 40])
def test_a_secret_that_comes_to_a_folder_in_use_is_hidden_before_the_next_cell(user, folders):
    fill(
        user.folder, {f"{number}/deep/a.csv": "" for number in range(folders)} | {"0/late.pem": ""}
    )
    kernel = user.kernel()
    kernel.ok("import os; top = os.getcwd(); os.chdir('0/deep')")
    for name in ["0/deep/.env", "0/late.pem", "new/deeper/.netrc", "0/deep/.aws/credentials"]:
        fill(user.folder, {name: KEY})
        user.own()
        assert found(kernel.ok(search(user.folder))) == set(), name
    assert len(found(user.unconfined(search()))) == 4


@pytest.mark.parametrize("mode", BOTH_WAYS)
def test_tokens_in_the_config_of_git_are_hidden_and_the_rest_is_kept(user, mode):
    for top in user.folder, user.folder / "inner":
        commit(top, {"a.py": ""})
        git(top, "remote", "add", "origin", f"https://me:{MARK}@example.org/a.git")
        git(top, "config", "http.extraheader", f"AUTHORIZATION: basic {MARK}")
        git(top, "remote", "add", "other", "ssh://git@example.org/a.git")
    assert found(user.confined(search(), f"--files={mode}")) == set()
    urls = user.redoubt(
        "exec", f"--files={mode}", "--", "git", "config", "--get-regexp", "url"
    ).stdout
    assert urls.split()[1::2] == ["https://example.org/a.git", "ssh://git@example.org/a.git"]
    assert found(user.unconfined(search())) == {".git/config", "inner/.git/config"}


@pytest.mark.parametrize(
    ("init", "version"),
    [((), 2), ((), 4), (("--object-format=sha256",), 2)],
    ids=["2", "4", "sha256"],
)
def test_git_neither_misses_nor_drops_a_hidden_file(user, init, version):
    secrets = {".env": "secret", "app/.aws/config": "secret"}
    commit(user.folder, secrets | {"a.py": "1"}, *init)
    git(user.folder, "update-index", f"--index-version={version}")
    kernel = user.kernel()
    assert kernel.ok("!git status --short; git diff --stat").text == ""
    fill(user.folder, {"b.py": "host"})
    git(user.folder, "add", "b.py")
    git(user.folder, "commit", "-qm", "Host")
    user.own()
    assert kernel.ok("!git status --short").text == ""
    kernel.ok("!echo 2 > a.py; git add -A; git commit -qam Cell")
    assert kernel.ok("!git status --short").text == ""
    listed(user.redoubt("changes", "apply"))
    assert git(user.folder, "show", "--name-status", "--format=%s").split() == ["Cell", "M", "a.py"]
    assert git(user.folder, "fsck") == git(user.folder, "status", "--short") == ""
    assert {line[0] for line in git(user.folder, "ls-files", "-v").splitlines()} == {"H"}


def test_a_commit_under_rw_does_not_empty_a_hidden_file(user):
    commit(user.folder, {".env": "secret", "a.py": "1"})
    listed(
        user.redoubt("exec", "--files=rw", "--", "sh", "-c", "echo 2 > a.py; git commit -qam Cell")
    )
    assert git(user.folder, "show", "--name-status", "--format=%s").split() == ["Cell", "M", "a.py"]
    assert git(user.folder, "status", "--short") == ""


def test_applying_the_deletion_of_a_folder_spares_a_secret_deep_in_it(user):
    plant(user.folder, "app/deep/a.py")
    user.confined("import shutil; shutil.rmtree('app')", "--files=guarded")
    fill(user.folder, {"kept/deep/.env": "secret"})
    user.confined("import shutil; shutil.rmtree('kept')", "--files=guarded")
    assert "kept: it affects a file that is hidden" in user.redoubt("changes", "apply").stderr
    assert os.listdir(user.folder) == ["kept"]
