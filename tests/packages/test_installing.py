"""Each way to install gives an ordinary user a kernel that stock Jupyter runs the tour on."""

import fnmatch
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from harness import PATIENCE, REDOUBT, ROOT, redoubt
from installs import assert_tour_ran, install_in_venv, without_checkout
from users import ORDINARY_UID, PYTHON, User

INSTALLERS = Path(os.environ["INSTALLERS"])
TOUR = "-m nbconvert --execute --inplace tour.ipynb"
API = "import redoubt; print(redoubt.Session().run('import sys; sys.prefix').value)"
KERNEL = """from jupyter_client.manager import run_kernel
with run_kernel(kernel_name="redoubt") as client:
    client.execute_interactive("import sys; print(sys.prefix)")
"""


@pytest.fixture
def newcomer():
    with tempfile.TemporaryDirectory(prefix="redoubt-test-") as base:
        user = User(base, os.geteuid() or ORDINARY_UID)
        os.unlink(user.program)
        user.env = {name: user.env[name] for name in without_checkout() if name in user.env}
        user.env |= {"HOME": str(user.home), "PATH": "/usr/bin:/bin"}
        user.env = {name: value for name, value in user.env.items() if not name.startswith("XDG_")}
        shutil.copy(ROOT / "notebooks/tour.ipynb", user.folder)
        yield user


def check(user, *command, **env):
    done = user.run(*command, env=user.env | env, timeout=3 * PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def list_files(folder):
    return {path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_the_wheel_has_the_extension(made):
    with zipfile.ZipFile(made.wheel) as wheel:
        (name,) = fnmatch.filter(wheel.namelist(), "*/share/jupyter/labextensions/*/package.json")
        entry = json.loads(wheel.read(name))["jupyterlab"]["_build"]["load"]
        assert name.replace("package.json", entry) in wheel.namelist()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_a_kernel_that_takes_that_environments_python(made, newcomer, source):
    prefix = made.base / f"env {source}"
    requirement = made.wheel if source == "wheel" else f"git+file://{made.tree}"
    python = install_in_venv(prefix, requirement, PYTHON)
    assert not (made.tree / "build").exists()
    check(newcomer, python, *TOUR.split())
    assert_tour_ran(newcomer.folder / "tour.ipynb")
    assert check(newcomer, prefix / "bin/redoubt", "--version") == redoubt("--version").stdout
    assert check(newcomer, python, "-c", API) == f"{str(prefix)!r}\n"

    assert check(newcomer, python, "-c", KERNEL, CONDA_PREFIX="/usr") == f"{prefix}\n"
    assert os.access(prefix / "share/doc/redoubt/tools/repair_openai.py", os.X_OK)
    refusal = newcomer.run(python, "-c", "import redoubt; redoubt.Cluster()").stderr
    assert "a cluster needs Ray" in refusal

    subprocess.run([python, "-m", "pip", "uninstall", "--quiet", "--yes", "redoubt"], check=True)
    assert not [path for path in list_files(prefix) if "redoubt" in str(path.relative_to(prefix))]


def test_auditwheel_finds_no_library_missing(made):
    report = subprocess.check_output([INSTALLERS / "auditwheel", "show", made.wheel], text=True)
    assert f'platform tag: "{made.wheel.stem.rpartition("-")[2]}"' in " ".join(report.split())


def test_the_wheel_works_where_none_of_its_libraries_is(made, newcomer, base):
    """They are hidden from the kernel alone, since Debian's client needs libzmq too."""
    if os.geteuid():
        pytest.skip("only root can hide the libraries")
    python = install_in_venv(newcomer.base / "env", made.wheel, PYTHON)
    hiding = """
        for name in zmq jansson crypto seccomp cgroup md sodium; do
            for path in /usr/lib/*/lib$name.so.*; do mount --bind /dev/null "$path"; done
        done; exec "$@"
    """
    kernel = python.parents[1] / "share/jupyter/kernels/redoubt/kernel.json"
    spec = json.loads(kernel.read_text())
    prefix = ["unshare", "--mount", "sh", "-ec", hiding, "sh"]
    assert subprocess.run([*prefix, REDOUBT, "--version"], capture_output=True).returncode == 127
    kernel.write_text(json.dumps(spec | {"argv": [*prefix, *spec["argv"]]}))
    subprocess.run([python, "-c", KERNEL], cwd=base, env=newcomer.env, check=True, timeout=PATIENCE)


def test_uv_installs_it_and_nothing_is_compiled_at_each_start(made, newcomer):
    uv = [shutil.copy(INSTALLERS / "uv", newcomer.base), "--offline", "--no-config", "--quiet"]
    check(newcomer, *uv, "venv", "--system-site-packages", f"--python={PYTHON}", "../env")
    python = newcomer.base / "env/bin/python"
    check(newcomer, *uv, "pip", "install", f"--python={python}", "--no-deps", made.wheel)
    (packages,) = python.parents[1].glob("lib/*/site-packages")
    sources = shutil.ignore_patterns("__pycache__")
    shutil.copytree("/usr/lib/python3/dist-packages/IPython", packages / "IPython", ignore=sources)
    cell = "import os, redoubt.errors as it; print(os.stat(it.__cached__).st_mtime_ns)"
    asking = KERNEL.replace("import sys; print(sys.prefix)", cell)
    first, second = (int(check(newcomer, python, "-Bc", asking)) for _ in range(2))
    assert first == second
    assert list(packages.glob("IPython/core/__pycache__/interactiveshell.*"))
    # There is no index to fetch its needs from.
    (newcomer.base / "none.txt").write_text(
        "ipython\njupyter_client\njupyter_core\npyzmq\ntraitlets"
    )
    check(
        newcomer, *uv, "tool", "install", f"--python={PYTHON}", "--excludes=../none.txt", made.wheel
    )
    program = newcomer.home / ".local/bin/redoubt"
    assert check(newcomer, program, "exec", "-c", "print(6 * 7)") == "42\n"
    assert "The sandbox works" in check(newcomer, program, "install", f"--python={python}")


def test_install_sets_the_policy_even_where_jupyter_prefers_pips_kernel(made, newcomer):
    python = install_in_venv(newcomer.base / "env", made.wheel, PYTHON)
    asking = KERNEL.replace("import sys; print(sys.prefix)", "import os; print(os.getenv('SET'))")
    for value in ("first", "second"):
        check(newcomer, python.with_name("redoubt"), "install", f"--env=SET={value}")
        assert check(newcomer, python, "-c", asking, JUPYTER_PREFER_ENV_PATH="1") == f"{value}\n"
    upgrade = [python, "-m", "pip", "install", "--no-index", "--no-deps", "--force-reinstall"]
    # The second time it is as after an install by a version that left no copy of its own.
    for _ in range(2):
        check(newcomer, *upgrade, made.wheel)
        assert check(newcomer, python, "-c", asking, JUPYTER_PREFER_ENV_PATH="1") == "second\n"
        (python.parents[1] / "share/jupyter/kernels/redoubt/installed.json").unlink(missing_ok=True)


def test_pip_installs_for_one_user(made, newcomer):
    flags = ["--user", "--no-index", "--break-system-packages"]
    check(newcomer, PYTHON, "-m", "pip", "install", *flags, made.wheel)
    check(newcomer, PYTHON, *TOUR.split())
    assert_tour_ran(newcomer.folder / "tour.ipynb")
    assert check(newcomer, PYTHON, "-c", API) == "'/usr'\n"


def test_a_source_archive_has_all_that_the_build_needs(made, base):
    (archive,) = made.wheel.parent.glob("*.tar.gz")
    subprocess.run([INSTALLERS / "twine", "check", "--strict", archive, made.wheel], check=True)
    shutil.unpack_archive(archive, base / "source")
    (tree,) = (base / "source").iterdir()
    assert "Name: redoubt" in (tree / "PKG-INFO").read_text()
    subprocess.run(["make", "-s", "build/embedded_files.h"], cwd=tree, check=True)
    subprocess.run(["make", "-sn", "install"], cwd=tree, env=without_checkout(), check=True)


def test_dpkg_installs_the_deb_and_removes_it_whole(made, newcomer, base):
    if os.geteuid():
        pytest.skip("only root can run dpkg")
    as_user = shlex.join(["env", "-i", f"HOME={newcomer.home}", "PATH=/usr/bin", *newcomer.prefix])
    # Beneath overlays that end with this shell, so the machine stays as it is.
    script = f"""
        mount -t tmpfs layers {base}
        for folder in usr etc var; do
            mkdir {base}/$folder {base}/$folder.work
            mount -t overlay layer /$folder \\
                -o lowerdir=/$folder,upperdir={base}/$folder,workdir={base}/$folder.work
        done
        dpkg --install {made.deb} >&2
        {as_user} python3 {TOUR}
        {as_user} python3 -c {shlex.quote(API)}
        {as_user} man -w redoubt
        dpkg --purge redoubt >&2
        find {base}/usr -ipath '*redoubt*' ! -type c
    """
    newcomer.own()
    printed = subprocess.check_output(
        ["unshare", "--mount", "sh", "-ec", script], cwd=newcomer.folder, text=True
    )
    assert printed.splitlines() == ["'/usr'", "/usr/share/man/man1/redoubt.1.gz"]
    assert_tour_ran(newcomer.folder / "tour.ipynb")


def test_the_deb_depends_on_each_library_that_the_program_names(made):
    depends = subprocess.check_output(["dpkg-deb", "--field", made.deb, "Depends"], text=True)
    packages = [entry.split()[0] for entry in depends.split(",")]
    provided = subprocess.check_output(["dpkg-query", "--listfiles", *packages], text=True)
    needed = set(re.findall(rb"lib\w+\.so\.\d+", (made.prefix / "bin/redoubt-main").read_bytes()))
    assert {b"libzmq.so.5", b"libseccomp.so.2"} <= needed
    assert [name for name in needed if f"/{name.decode()}\n" not in provided] == []


def test_make_install_gives_a_kernel(made, newcomer):
    check(newcomer, PYTHON, *TOUR.split(), JUPYTER_PATH=str(made.prefix / "share/jupyter"))
    assert_tour_ran(newcomer.folder / "tour.ipynb")


@pytest.mark.parametrize("target", ["install", "uninstall"])
@pytest.mark.parametrize("prefix", ["~/.local", "relative"])
def test_a_prefix_that_is_not_absolute_is_refused(made, target, prefix):
    command = ["make", target, f"PREFIX={prefix}"]
    done = subprocess.run(command, cwd=made.tree, env=without_checkout(), capture_output=True)
    assert (done.returncode, b"has to be an absolute path" in done.stderr) == (2, True)
    assert not (made.tree / prefix).exists()


def test_destdir_is_in_no_installed_file_and_uninstall_leaves_none(made):
    spec = made.stage / "opt/r & d/share/jupyter/kernels/redoubt/kernel.json"
    assert json.loads(spec.read_text())["argv"][0] == "/opt/r & d/bin/redoubt"
    assert not [
        path for path in list_files(made.stage) if bytes(made.stage) in Path.read_bytes(path)
    ]
    uninstall = ["make", "uninstall", f"DESTDIR={made.stage}", "PREFIX=/opt/r & d"]
    subprocess.run(uninstall, cwd=made.tree, check=True)
    assert not list_files(made.stage)
