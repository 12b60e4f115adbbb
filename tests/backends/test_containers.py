"""What only podman and gvisor are asked for."""

import functools
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness import SEGFAULT, redoubt
from servers import serving

only = pytest.mark.parametrize


@only("backend", ["podman", "gvisor"], indirect=True)
def test_any_user_can_run_it_and_reach_no_further(backend, user):
    (user.folder / ".env").touch()
    code = (
        "import os; print(os.listdir(), os.path.exists('/.redoubt/vault/store'))\n"
        "open('shared/made', 'w').close(); os.chmod('shared/made', 0o4755)"
    )
    (user.folder / "shared").mkdir()
    result = user.confined(code, f"--backend={backend}", "--mount=shared:rw")
    assert result.stdout == "['shared'] False\n", result.stderr
    assert not (user.folder / "shared/made").stat().st_mode & 0o4000


@only("backend", ["podman", "gvisor"], indirect=True)
def test_the_other_limits_hold(backend, user):
    flags = f"--backend={backend}", "--file-size=2M", "--disk=20M", "--pids=20"
    large = user.confined("open('a', 'wb').write(bytes(3 << 20))", *flags)
    assert (large.exit_code != 0, large.limit) == (True, "file-size")
    many = (
        "import time\n"
        "for n in range(200): open(f'{n}', 'wb').write(bytes(1 << 20)); time.sleep(0.02)"
    )
    full = user.confined(many, *flags)
    assert (full.exit_code != 0, full.limit) == (True, "disk")
    forks = user.confined(
        "import subprocess; [subprocess.Popen(['sleep', '9']) for _ in range(300)]", *flags
    )
    assert forks.exit_code != 0


@only("backend", ["gvisor"], indirect=True)
def test_gvisor_counts_what_the_code_starts_and_not_its_own_tasks(backend, user):
    code = (
        "import os, subprocess, threading, time\n"
        "for child in [subprocess.Popen(['sleep', '99']) for _ in range(24)]:\n"
        "    child.kill(); child.wait()\n"
        "try:\n"
        "    for _ in range(99):\n"
        "        threading.Thread(target=time.sleep, args=[99], daemon=True).start()\n"
        "except RuntimeError: print(os.cpu_count(), 24 < threading.active_count() <= 32)"
    )
    result = user.confined(code, "--backend=gvisor", "--pids=32", "--cpus=1", "--timeout=2m")
    assert result.stdout == "1 True\n", result.stderr


@pytest.mark.parametrize("value", ["a\nb", "a" * 70_000], ids=["lines", "long"])
@only("backend", ["podman"], indirect=True)
def test_a_variable_that_podman_cannot_pass_is_named(backend, base, value):
    flags = "--backend=podman", "--files=none", f"--python={sys.executable}", f"--env=ODD={value}"
    result = redoubt("exec", *flags, "-c", "", env=os.environ | {"XDG_STATE_HOME": str(base)})
    assert (result.returncode, "--env: Podman cannot pass ODD" in result.stderr) == (125, True)


@only("backend", ["podman"], indirect=True)
def test_a_replay_in_a_container_repeats_no_write(backend, start):
    kernel = start("--backend=podman", "--checkpoints=off", "--save=off")
    kernel.ok("with open('log.txt', 'a') as log: size = log.write('once')")
    kernel.crash()
    assert kernel.value("size, open('log.txt').read()") == "(4, 'once')"


@only("backend", ["podman"], indirect=True)
def test_a_container_has_checkpoints_the_allowlist_and_a_layer_that_is_thrown_away(backend, start):
    with serving() as server:
        kernel = start("--backend=podman", f"--allow-host=127.0.0.1:{server.server_port}")
        url = f"http://127.0.0.1:{server.server_port}/say/hello"
        kernel.ok(
            f"import os, urllib.request as r; page = r.urlopen({url!r}).status; open('/mark', 'w');"
        )
    kernel.run(SEGFAULT)
    result = kernel.run("page, os.system('unshare --user true') != 0")
    assert (result.value, result.details["restored"]) == ("(200, True)", ["checkpoint"])
    assert start("--backend=podman").value("import os; os.path.exists('/mark')") == "False"


@pytest.fixture
def image(base):
    """One with Python and IPython from this machine's files, in a store of the test's own."""
    (base / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{base}/store"\nrunroot = "{base}/run"\n'
    )
    env = {
        "CONTAINERS_STORAGE_CONF": str(base / "storage.conf"),
        "XDG_CACHE_HOME": str(base / "cache"),
    }
    listing = (
        "import sys, sqlite3, asyncio, ctypes, mmap, decimal, IPython.core.shellapp\n"
        "print(*{m.__path__[0] if getattr(m, '__path__', 0) else m.__file__"
        " for n, m in [*sys.modules.items()]"
        " if '.' not in n and 'dist-packages' in str(getattr(m, '__file__', ''))})\n"
        "print(*{line.split()[-1] for line in open('/proc/self/maps') if '.so' in line})"
    )
    paths = subprocess.check_output(["/usr/bin/python3", "-c", listing], text=True).split()
    paths += ["/usr/bin/python3", "/usr/lib64", *map(str, Path("/usr").glob("*/python3.*"))]
    seen = {}
    with tarfile.open(base / "image.tar", "w") as archive:
        add = functools.partial(
            archive.add,
            filter=lambda each: each if seen.setdefault(each.name, each) is each else None,
        )
        for path in sorted({*paths, *map(os.path.realpath, paths), "/lib", "/lib64", "/bin"}):
            add(path)
        for link in Path("/usr/lib").glob("*-linux-gnu/*.so*"):
            if link.is_symlink() and str(link.resolve()) in paths:
                add(link)
        archive.add(base / "storage.conf", "marker")
    command = ["podman", "import", "--change=ENV FROM_IMAGE=yes", base / "image.tar", "own"]
    subprocess.run(command, env=os.environ | env, check=True, capture_output=True)
    return env


@only("backend", ["podman"], indirect=True)
def test_an_image_needs_only_python_and_ipython(backend, start, image):
    kernel = start("--backend=podman", "--image=own", python=None, env=image)
    (kernel.folder / "a.txt").write_text("seen")
    kernel.ok(
        "import os\n"
        "facts = os.path.exists('/marker'), os.path.exists('/bin/ls'), os.environ['FROM_IMAGE']"
    )
    kernel.ok("os.remove('/marker')")
    kernel.run("os.abort()")
    assert kernel.value("facts, open('a.txt').read()") == "((True, False, 'yes'), 'seen')"
    options = {
        "cwd": kernel.folder,
        "env": os.environ | image | {"XDG_STATE_HOME": str(kernel.state.parent)},
    }
    look = "-c", "import os; print(os.path.exists('/marker'))"
    assert redoubt("exec", "--backend=podman", "--image=own", *look, **options).stdout == "True\n"
    absent = redoubt("exec", "--backend=podman", "--image=absent", *look, **options)
    assert (absent.returncode, "podman pull absent" in absent.stderr) == (125, True)
