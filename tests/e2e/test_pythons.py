"""Finding a Python, and running it from wherever it lives."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from harness import redoubt, wait_until
from pythons import PACKAGES, make_venv

WHERE = "import sys, sqlite3, ssl; sys.prefix"


@pytest.fixture
def home(base):
    """A home folder that is private throughout, as with umask 077."""
    previous = os.umask(0o077)
    (base / "home").mkdir()
    yield base / "home"
    os.umask(previous)


def environment(home, **more):
    return {
        "HOME": str(home),
        "PATH": "/no/such/folder",
        "VIRTUAL_ENV": "",
        "CONDA_PREFIX": "",
        **more,
    }


def install_copy(prefix):
    """A whole installation at `prefix`: a conda environment if this is one, else pyenv's layout."""
    prefix.parent.mkdir(parents=True)
    if Path(sys.prefix, "conda-meta").exists():
        if subprocess.run(["cp", "-al", sys.prefix, prefix], capture_output=True).returncode:
            subprocess.run(["cp", "-aT", sys.prefix, prefix], check=True)
        return
    stdlib = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(stdlib, prefix / "lib" / stdlib.name, ignore_dangling_symlinks=True)
    (prefix / "lib/python3").mkdir()
    (prefix / "lib/python3/dist-packages").symlink_to(PACKAGES)
    (prefix / "bin").mkdir()
    shutil.copy(sys.executable, prefix / "bin/python3")


@pytest.mark.parametrize("place", ["envs/one", "project/.venv"])
def test_the_active_venv_under_a_private_home(start, home, place):
    make_venv(home / place)
    kernel = start(
        python=None, cwd=home / "project", env=environment(home, VIRTUAL_ENV=str(home / place))
    )
    kernel.crash()
    assert kernel.value(WHERE) == repr(str(home / place))
    assert kernel.run("open(sys.prefix + '/new', 'w')").evalue.startswith("[Errno 30]")


def test_the_active_conda_environment_under_a_private_home(start, home):
    prefix = home / "miniforge3/envs/work"
    install_copy(prefix)
    (home / "miniforge3/token").write_text("")
    kernel = start(python=None, env=environment(home, CONDA_PREFIX=str(prefix)))
    assert kernel.value(WHERE) == repr(str(prefix))
    assert kernel.value(f"import os; os.listdir('{home}/miniforge3')") == "['envs']"


def test_a_pyenv_shim_with_the_private_home_as_working_folder(start, home):
    prefix = home / ".pyenv/versions/3"
    install_copy(prefix)
    shim = home / ".pyenv/shims/python3"
    shim.parent.mkdir()
    shim.write_text(f'#!/bin/sh\nexec {prefix}/bin/python3 "$@"\n')
    shim.chmod(0o700)
    kernel = start(python=None, cwd=home, env=environment(home, PATH=str(shim.parent)))
    kernel.ok("kept = 1")
    kernel.crash()
    assert kernel.value(WHERE) == repr(str(prefix))
    assert kernel.value("import os; os.listdir('.pyenv'), kept") == "(['versions'], 1)"


def test_pythons_without_ipython_are_passed_over(start, home):
    bare = make_venv(home / "bare", lambda name: False)
    good = make_venv(home / "good")
    (home / "link").symlink_to(home / "good")
    env = environment(home, VIRTUAL_ENV=str(home / "bare"), PATH=f"{bare.parent}:{home}/link/bin")
    kernel = start(python=None, env=env)
    assert kernel.value("import os, sys; os.path.realpath(sys.prefix)") == repr(
        str(good.parents[1])
    )


def test_with_no_ipython_anywhere_it_says_how_to_get_one(home):
    bare = make_venv(home / "bare", lambda name: False)
    for flags in ([], ["--python", bare]):
        result = redoubt("install", *flags, env=environment(home, PATH=str(bare.parent)))
        assert result.returncode == 1
        assert "has no IPython" in result.stderr
        assert "pip install ipython" in result.stderr


def test_the_working_folder_runs_nothing_on_the_host_and_shadows_nothing_at_the_start(start, base):
    for name in ("os", "sitecustomize", "IPython", "json", "asyncio"):
        (base / f"{name}.py").write_text(f"open('{base}/ran', 'w'); raise SystemExit")
    assert start(cwd=base, env={"PYTHONPATH": "."}).value("1") == "1"
    assert not (base / "ran").exists()


def test_what_is_remembered_of_a_python_follows_its_packages(start, base):
    python = make_venv(base / "env")
    cache = {"XDG_CACHE_HOME": str(base / "cache")}
    (packages,) = (base / "env").glob("lib/*/site-packages")
    (packages / "early.pth").write_text(str(base / "later"))
    wait_until(
        lambda: start(python=python, env=cache) and list(base.glob("cache/redoubt/*.probe")),
        "the probe to be kept",
    )
    (base / "later").mkdir()
    (base / "later/cloned.py").write_text("value = 2")
    assert start(python=python, env=cache).value("import cloned; cloned.value") == "2"
    (base / "source").mkdir()
    (base / "source/edited.py").write_text("value = 1")
    (packages / "edited.pth").write_text(str(base / "source"))
    assert start(python=python, env=cache).value("import edited; edited.value") == "1"
    for entry in base.glob("cache/redoubt/*"):
        entry.write_bytes(entry.read_bytes()[:-7])
    assert start(python=python, env=cache).value("import edited; edited.value") == "1"


def test_cells_cannot_change_what_is_remembered_of_a_python(start, base):
    kernel = start(
        "--files=rw", cwd=base / "work", env={"XDG_CACHE_HOME": str(base / "work/cache")}
    )
    assert list(base.glob("work/cache/redoubt/*"))
    assert kernel.value("import os; os.listdir('cache/redoubt')") == "[]"
    for code in ("open('cache/redoubt/planted', 'w')", "os.rename('cache', 'other')"):
        assert kernel.run(code).ename == "OSError"
