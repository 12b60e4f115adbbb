"""Stopping a cell: gently, and by force."""

import os
import signal

import pytest

from harness import descendants

STUBBORN = "print('go'); sum(range(10**12))"


@pytest.mark.parametrize(
    "code",
    [
        "print('go'); time.sleep(600)",
        "print('go')\nwhile True: pass",
        "print('go'); await asyncio.sleep(600)",
        "await asyncio.sleep(0); print('go'); time.sleep(600)",
        "async def block(): print('go'); time.sleep(600)\nawait asyncio.create_task(block())",
        "print('go'); await asyncio.gather(asyncio.sleep(600), asyncio.Future())",
        "async def wait(): print('go'); await asyncio.sleep(600)\nasyncio.run(wait())",
        "subprocess.run('echo go; exec sleep 600', shell=True)",
        "print('go')\nwhile True: display({'text/plain': 'x' * 100000}, raw=True)",
    ],
)
def test_an_interrupt_ends_the_cell_and_keeps_the_variables(kernel, code):
    kernel.ok("import asyncio, subprocess, time; kept = object()")
    request = kernel.start(code + "\nprint('ran on')")
    kernel.interrupt()
    result = kernel.collect(request)
    assert result.ename == "KeyboardInterrupt"
    assert "ran on" not in result.stdout
    assert "redoubt_worker" not in result.traceback
    assert kernel.ok("kept").details["restored"] == []


@pytest.mark.parametrize("code", ["!echo go; sleep 600", "%%bash\necho go; sleep 600"])
def test_an_interrupt_ends_shell_commands(kernel, code):
    request = kernel.start(code)
    kernel.interrupt()
    assert kernel.collect(request).ename in (None, "KeyboardInterrupt", "CalledProcessError")


def test_an_interrupt_while_idle_does_nothing(kernel):
    kernel.interrupt()
    kernel.process.send_signal(signal.SIGINT)
    kernel.ask("kernel_info_request")
    assert kernel.value("import time; time.sleep(0.1); 1") == "1"


def test_an_interrupt_right_after_busy_is_not_lost(kernel):
    for _ in range(10):
        request = kernel.submit("import time; time.sleep(600)")
        kernel.await_message(request, lambda message: True)
        kernel.interrupt()
        assert kernel.collect(request).ename == "KeyboardInterrupt"


def test_an_interrupt_that_does_not_wake_the_main_thread_is_not_lost(fresh):
    request = fresh.start(
        "import signal, threading, time\n"
        "threading.Thread(target=time.sleep, args=[600], daemon=True).start()\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])\n"
        "print('go'); time.sleep(600)"
    )
    fresh.interrupt()
    assert fresh.collect(request).ename == "KeyboardInterrupt"


def test_a_signal_to_the_process_group_interrupts(start):
    kernel = start(spec={"interrupt_mode": "signal"})
    request = kernel.start("import time; print('go'); time.sleep(600)")
    kernel.manager.interrupt_kernel()
    assert kernel.collect(request).ename == "KeyboardInterrupt"


def test_a_signal_to_every_descendant_spares_the_sandbox(fresh):
    request = fresh.start("import time; kept = 1; print('go'); time.sleep(600)")
    for pid in [*descendants(fresh.process.pid), fresh.process.pid]:
        os.kill(pid, signal.SIGINT)
    assert fresh.collect(request).ename == "KeyboardInterrupt"
    assert fresh.ok("kept").details["restored"] == []


def test_a_second_interrupt_stops_a_c_loop_and_state_is_recovered(fresh):
    fresh.ok("kept = [1, 2]")
    request = fresh.start(STUBBORN)
    fresh.interrupt()
    fresh.await_text(request, "not responding")
    fresh.interrupt()
    result = fresh.collect(request)
    assert result.ename == "InterpreterCrashed"
    assert "by force" in result.evalue
    assert fresh.value("kept") == "[1, 2]"


def test_the_kernel_answers_while_the_gil_is_held(fresh):
    fresh.start(STUBBORN)
    assert fresh.ask("kernel_info_request", "control").status == "ok"
    with fresh.manager.connect_hb() as heartbeat:
        heartbeat.send(b"ping")
        assert heartbeat.recv() == b"ping"
