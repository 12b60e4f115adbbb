"""`redoubt exec`."""

import json
import os
import random
import signal
import subprocess
import time

import pytest

from harness import PATIENCE, REDOUBT
from pythons import make_venv
from users import PYTHON

EXEC = [REDOUBT, "exec", f"--python={PYTHON}"]


@pytest.fixture
def run(base, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))
    (base / "work").mkdir()
    monkeypatch.chdir(base / "work")

    def run_exec(*arguments, input=b""):
        command = [*EXEC, *arguments]
        return subprocess.run(command, input=input, capture_output=True, timeout=PATIENCE)

    return run_exec


def test_streams_and_status_pass_exactly(run):
    data = random.Random(1).randbytes(700_000) + "é".encode()[:1]
    code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.exit('bye')"
    done = run("-c", code, input=data)
    assert (done.returncode, done.stdout == data) == (1, True)
    assert done.stderr.endswith(b"bye\n")


def test_a_script_gets_its_arguments_stdin_and_the_modules_beside_it(run, base):
    (base / "work/helper.py").write_text("name = 'helper'")
    code = "import sys, helper; print(helper.name, sys.argv[1:], sys.stdin.read())"
    (base / "work/script.py").write_bytes(b"\xef\xbb\xbf" + code.encode() + b"\r\n")
    done = run("script.py", "a", "--files=rw", "--", input=b"in")
    assert done.stdout == b"helper ['a', '--files=rw', '--'] in\n"
    assert run("-c", "open('new', 'w')", "--files=rw").returncode == 0
    assert run("-", input=code.encode()).stdout == b"helper [] \n"
    assert sorted(os.listdir()) == ["helper.py", "script.py"]


@pytest.mark.parametrize("mode", ["scratch", "none"])
def test_a_script_from_elsewhere_is_copied_in_alone(run, base, mode):
    (base / "a b.py").write_text(f"import os; print(os.path.exists('{base}/state')); 1 / 0")
    (base / "a b.py").chmod(0o600)
    done = run(f"--files={mode}", "../a b.py")
    assert (done.returncode, done.stdout) == (1, b"False\n")
    assert b'a b.py", line 1' in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "sh", "-c", "exit 7"], 7, b""),
        (["-c", "import os; os.abort()"], 134, b""),
        (["--", "no-such-program"], 127, b"cannot run no-such-program"),
        (["--", "/etc/passwd"], 126, b"Permission denied"),
        (["missing.py"], 125, b"cannot open missing.py"),
        (["."], 125, b"Is a directory"),
        ([], 125, b"give a FILE"),
        (["--memory=lots", "-c", ""], 125, b"--memory: 'lots'"),
        (["--python=/no/python", "--", "true"], 125, b"--python"),
    ],
)
def test_the_exit_status_tells_how_the_run_ended(run, arguments, status, message):
    done = run(*arguments)
    assert done.returncode == status
    assert message in done.stderr


def test_json_holds_any_bytes_and_also_a_failure_to_start(run):
    report = json.loads(run("--json", "--", "printf", r"\377\000\"").stdout)
    assert (report["stdout"], report["exit_code"], report["limit"]) == ('\ufffd\0"', 0, None)
    assert report["usage"].keys() == {"wall_s", "cpu_s", "peak_memory"}
    report = json.loads(run("--json", "missing.py").stdout)
    assert (report["exit_code"], "missing.py" in report["stderr"]) == (125, True)


def test_it_needs_no_ipython(run, base):
    python = make_venv(base / "venv", lambda name: False)
    done = run(f"--python={python}", "-c", "import sys; print(sys.prefix); import IPython")
    assert done.stdout.decode() == f"{base}/venv\n"
    assert b"No module named 'IPython'" in done.stderr


def test_nothing_lasts_from_one_run_to_the_next(run, base):
    places = "a /tmp/a $HOME/a /dev/shm/a /var/lib/redoubt/a"
    assert run("--", "sh", "-c", f"touch {places} && (sleep 100 &)").returncode == 0
    assert run("--", "sh", "-c", f"ls {places}").stdout == b""
    assert [path.name for path in (base / "state/redoubt").rglob("*")] == ["sessions"]


def test_output_before_the_time_limit_is_kept(run):
    with subprocess.Popen(
        [*EXEC, "--timeout=2s", "-c", "print('early'); input()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert (process.stdout.read(), process.wait()) == (b"early\n", 124)


def test_a_reader_that_leaves_ends_the_run(run):
    with subprocess.Popen([*EXEC, "--output=0", "--", "yes"], stdout=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert process.wait() == 141


def test_the_root_folder_needs_files_none(run, monkeypatch):
    monkeypatch.chdir("/")
    assert b"--files none" in run("--", "pwd").stderr
    assert run("--files=none", "--", "pwd").stdout == b"/work\n"


def test_an_unreachable_address_is_explained(run):
    # The address is on a network of the test's own, so nothing is reached if the wall fails.
    command = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-current-user"]), *EXEC]
    code = "import socket; socket.create_connection(('192.0.2.1', 80))"
    done = subprocess.run([*command, "-c", code], input=b"", capture_output=True)
    assert b"[redoubt] The network is off, but for TCP to the hosts of --allow-host" in done.stderr


def test_a_slow_reader_costs_no_output_and_no_time_limit(run):
    command = [*EXEC, "--timeout=1s", "--", "head", "-c900000", "/dev/zero"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        time.sleep(1.5)
        assert (len(process.stdout.read()), process.wait()) == (900000, 0)


def test_ctrl_c_reaches_the_code(run):
    code = "import time\ntry: print(flush=True); time.sleep(30)\nfinally: print('cleanup')"
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen([*EXEC, "-c", code], **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"cleanup\n", 130)


def test_a_traceback_outlasts_the_output_limit(run):
    report = json.loads(run("--json", "--output=1K", "-c", "print('x' * 5000); 1 / 0").stdout)
    assert "ZeroDivisionError" in report["stderr"]


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["plain", "JSON"])
def test_output_that_meets_a_full_disk_is_an_error(run, flags):
    with open("/dev/full", "w") as full:
        command = [*EXEC, *flags, "--", "echo"]
        done = subprocess.run(command, input=b"", stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, b"No space left" in done.stderr) == (125, True)


def test_a_terminal_gets_colours_and_no_other_sequence(base):
    code = r"print('\33[1;31ma\33]52;c;YQ==\a\33[6n\x9b', end='')"
    command = [*EXEC, "--files=none", "-c", code]
    reader, terminal = os.openpty()
    with open(reader, "rb", 0) as screen, open(terminal, "wb", 0) as output:
        env = os.environ | {"XDG_STATE_HOME": str(base)}
        subprocess.run(command, stdout=output, cwd=base, env=env, check=True, timeout=PATIENCE)
        output.write(b"\n")
        assert screen.readline().decode().rstrip("\r\n") == "\33[1;31ma^[]52;c;YQ==\a^[[6n\xa0"
