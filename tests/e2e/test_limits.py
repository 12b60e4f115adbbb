"""Limits as a session meets them. Each test is bounded, and so harmless if its limit fails."""

import time

import pytest


def test_a_cell_that_yields_at_the_time_limit_keeps_its_effects(start):
    kernel = start("--timeout=1s")
    result = kernel.run("import time; partial = 1\ntime.sleep(30)")
    assert (
        [error["ename"] for error in result.of_type("error")]
        == [result.ename]
        == ["TimeLimitExceeded"]
    )
    assert "1 s limit (--timeout)" in result.evalue
    assert "time.sleep(30)" in result.traceback
    assert "KeyboardInterrupt" not in result.traceback
    assert result.details["limit"] == "timeout"
    assert kernel.ok("partial").details["restored"] == []


@pytest.mark.parametrize("code", ["sum(range(10**10))", "import os; os.kill(os.getpid(), 19)"])
def test_a_cell_that_does_not_yield_is_killed_and_state_is_recovered(fresh, code):
    fresh.ok("kept = 1")
    result = fresh.run(f"kept = 2; {code}", {"redoubt": {"timeout": 0.3}})
    assert (result.ename, result.details["limit"]) == ("TimeLimitExceeded", "timeout")
    assert fresh.value("kept") == "1"


def test_a_request_cannot_lengthen_its_time(start):
    result = start("--timeout=500ms").run(
        "import time; time.sleep(30)", {"redoubt": {"timeout": 60}}
    )
    assert "500 ms limit" in result.evalue


def test_the_clock_stands_while_a_cell_waits_for_input(start):
    kernel = start("--timeout=1s")
    request = kernel.submit("input()", allow_stdin=True)
    kernel.prompt()
    time.sleep(1.5)
    kernel.client.input("late")
    assert kernel.collect(request).value == "'late'"


def test_the_memory_limit_stops_a_cell_or_its_child_and_variables_stay(start):
    kernel = start("--memory=300M")
    kernel.ok("kept = 1")
    result = kernel.run("hoard = [b'x' * (10 << 20) for _ in range(100)]")
    assert (result.ename, result.details["limit"]) == ("MemoryLimitExceeded", "memory")
    assert "300 MiB limit (--memory)" in result.evalue
    assert kernel.value("kept") == "1"

    child = "hoard = [b'x' * (10 << 20) for _ in range(100)]"
    result = kernel.ok(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])")
    assert "300 MiB (--memory)" in result.stderr
    assert result.details["limit"] == "memory"
    assert kernel.ok("kept").details["limit"] is None


def test_at_the_process_limit_a_start_fails_and_the_flag_is_named(start):
    kernel = start("--pids=20")
    result = kernel.run(
        "import subprocess; children = []\n"
        "for _ in range(50): children.append(subprocess.Popen(['sleep', '30']))"
    )
    assert (result.ename, result.details["limit"]) == ("BlockingIOError", "pids")
    assert "limit of 20 (--pids)" in result.stderr
    assert kernel.value("len(children)") == "18"


def test_at_the_file_size_limit_a_write_fails_and_the_flag_is_named(start):
    kernel = start("--file-size=1M")
    for code in ("open('/tmp/a', 'wb').write(bytes(3 << 20))", "open('b', 'wb').truncate(1 << 30)"):
        result = kernel.run(code)
        assert (result.ename, result.details["limit"]) == ("OSError", "file-size")
        assert "1 MiB (--file-size)" in result.stderr
    assert kernel.ok("open('/tmp/c', 'wb').write(bytes(1000))").details["limit"] is None


def test_at_the_disk_limit_writes_fail_until_files_are_deleted(start):
    kernel = start("--disk=20M")
    fill = (
        "import pathlib, time\n"
        "for n in range(200):\n"
        "    pathlib.Path(f'{n}.npy').write_bytes(bytes(1 << 20)); time.sleep(0.005)"
    )
    result = kernel.run(fill)
    assert (result.ename, result.details["limit"]) == ("OSError", "disk")
    assert "20 MiB (--disk)" in result.stderr
    assert list(kernel.folder.iterdir()) == []
    assert kernel.run("pathlib.Path('/tmp/a').write_text('a')").details["limit"] == "disk"
    kernel.ok("for path in pathlib.Path().glob('*.npy'): path.unlink()")
    result = kernel.ok("pathlib.Path('a.txt').write_text('a')")
    assert (result.details["limit"], result.details["restored"]) == (None, [])
    assert (kernel.folder / "a.txt").read_text() == "a"


def test_the_output_limit_cuts_each_cell_between_characters(start):
    kernel = start("--output=1001")
    for _ in range(2):
        result = kernel.ok("print('é' * 5000); print('more'); 'value'")
        assert (result.stdout, result.value) == ("é" * 500, "'value'")
        assert result.stderr.count("(--output)") == 1
        assert result.details["limit"] == "output"
    assert kernel.ok("print('x' * 1000)").details["limit"] is None


def test_usage_is_that_of_the_request(fresh):
    burn = "import time; t = time.process_time()\nwhile time.process_time() - t < 0.3: pass"
    assert fresh.ok(burn).details["usage"]["cpu_s"] >= 0.25
    assert fresh.ok("1").details["usage"]["cpu_s"] < 0.25
    assert fresh.ok("len(b'x' * (200 << 20))").details["usage"]["peak_memory"] > 200 << 20
