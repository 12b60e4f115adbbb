"""What is particular to the back end wasm."""

import os
import sys

import pytest

from harness import Kernel, redoubt

pytestmark = [
    pytest.mark.timeout(600),
    pytest.mark.xdist_group("wasm"),
    pytest.mark.parametrize("backend", ["wasm"], indirect=True),
    pytest.mark.usefixtures("backend"),
]


def run(base, *words, env=None, **options):
    env = os.environ | {"XDG_STATE_HOME": f"{base}-state"} | (env or {})
    flags = "--backend=wasm", f"--python={sys.executable}"
    return redoubt("exec", *flags, *words, cwd=base, env=env, **options)


@pytest.mark.parametrize(
    ("words", "env", "message"),
    [
        (["--", "true"], {}, "-- COMMAND: it runs only Python code"),
        (["--memory=4G", "-c", ""], {}, "--memory: the back end wasm can use at most 3 GiB"),
        (["--mount=/usr/share:/lib", "-c", ""], {}, "--mount: the back end wasm needs /lib"),
        (["-c", ""], {"PATH": "/nowhere"}, "apt install nodejs npm"),
        (["-c", ""], {"XDG_CACHE_HOME": "/nowhere"}, "redoubt prepare wasm"),
    ],
)
def test_what_it_cannot_do_is_refused(base, words, env, message):
    result = run(base, *words, env=env)
    assert result.returncode == 125
    assert message in result.stderr


def test_time_zones_are_known(base):
    result = run(base, "-c", "import zoneinfo; print(zoneinfo.ZoneInfo('Europe/Paris'))")
    assert result.stdout == "Europe/Paris\n", result.stderr


def test_a_script_ends_as_in_python(base):
    (base / "beside.py").write_text("import sys; words = sys.argv[1:]")
    script = "from beside import words\nleft = open('left.csv', 'w'); left.write(words[0])\n1 / 0"
    result = run(base, "--files=rw", "-", "--word", input=script)
    assert (result.returncode, (base / "left.csv").read_text()) == (1, "--word")
    assert result.stderr.startswith('Traceback (most recent call last):\n  File "/.redoubt/code/')
    assert (base / "left.csv").stat().st_mode == (base / "beside.py").stat().st_mode


def test_a_kernel_waits_prints_and_sees_files_as_a_native_one(base):
    (base / "data").mkdir()
    (base / "data/a.txt").write_text("mounted")
    kernel = Kernel(base, sys.executable, "--backend=wasm", f"--mount={base / 'data'}:/data")
    try:
        kernel.wait_for_ready().ok("import asyncio, os, socket")
        assert kernel.value("await asyncio.sleep(0.01, 1)") == "1"
        assert kernel.value("asyncio.run(asyncio.sleep(0.01, 2))") == "2"
        request = kernel.start("print('go', flush=True); await asyncio.Event().wait()")
        kernel.interrupt()
        assert kernel.collect(request).ename == "KeyboardInterrupt"
        request = kernel.submit("input()", allow_stdin=True)
        kernel.prompt()
        kernel.interrupt()
        assert kernel.collect(request).ename == "KeyboardInterrupt"
        mixed = kernel.ok("for _ in range(50): os.write(1, b'a'); print('b', end='')")
        assert mixed.stdout == "ab" * 50
        assert kernel.run("def deep(): deep()\ndeep()").ename == "RecursionError"
        for code in ("os.system('true')", "!true", "socket.socket()"):
            assert kernel.run(code).ename == "OSError"

        assert kernel.value("open('/data/a.txt').read(), os.path.exists('/etc')") == (
            "('mounted', False)"
        )
        (kernel.folder / "name").mkdir()
        assert kernel.value("os.listdir('name')") == "[]"
        (kernel.folder / "name").rmdir()
        (kernel.folder / "name").write_text("now a file")
        assert kernel.value("open('name').read()") == "'now a file'"
    finally:
        kernel.stop()
