"""Connecting, shutting down, and leaving nothing behind."""

import importlib.util
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import zmq
from jupyter_client.session import Session

from harness import PATIENCE, await_end, descendants

WITH_CHILDREN = (
    "import subprocess\nsubprocess.Popen(['sleep', '600'], start_new_session=True)\nprint('go')\n"
)


def test_kernel_info_is_complete_on_both_channels(kernel):
    info = kernel.ask("kernel_info_request").content
    assert info == kernel.ask("kernel_info_request", "control").content
    assert (info["protocol_version"], info["implementation"], info["supported_features"]) == (
        "5.5",
        "redoubt",
        [*["debugger"] * bool(importlib.util.find_spec("debugpy")), "kernel subshells"],
    )
    assert info["language_info"]["version"] == sys.version.split()[0]
    assert info["banner"]
    assert info["help_links"]


@pytest.mark.parametrize(
    "session",
    [
        {"key": b""},
        {"key": b"k" * 200, "signature_scheme": "hmac-sha512"},
        {"key": b"k", "signature_scheme": "hmac-sha3_256"},
    ],
)
def test_other_keys_and_digests_are_accepted(start, session):
    assert start(session=Session(**session)).value("1") == "1"


def test_a_restart_over_tcp_reuses_the_ports_and_gives_a_clean_slate(start):
    kernel = start(transport="tcp")
    kernel.ok("old = 1")
    kernel.manager.restart_kernel()
    kernel.wait_for_ready()
    result = kernel.run("old")
    assert (result.ename, result.content["execution_count"]) == ("NameError", 1)


def test_each_subscriber_is_welcomed_and_a_second_client_sees_the_output(kernel):
    other = kernel.manager.client(session=Session(key=kernel.manager.session.key))
    other.start_channels()
    try:
        welcome = other.get_iopub_msg(timeout=PATIENCE)
        assert (welcome["msg_type"], welcome["content"], welcome["parent_header"]) == (
            "iopub_welcome",
            {"subscription": ""},
            {},
        )
        kernel.await_text(other.execute("print('shared')"), "shared")
        assert other.get_shell_msg(timeout=PATIENCE)["content"]["status"] == "ok"
    finally:
        other.stop_channels()
        other.context.destroy(linger=0)


def test_a_client_that_reconnects_takes_its_identity_along(kernel):
    session = kernel.client.session
    with kernel.manager.connect_shell(b"same") as old, kernel.manager.connect_shell(b"other"):
        session.send(old, "kernel_info_request")
        assert old.poll(PATIENCE * 1000)
        with kernel.manager.connect_shell(b"same") as new:
            session.send(new, "kernel_info_request")
            assert new.poll(PATIENCE * 1000)


def test_curve_admits_only_clients_that_have_the_key(by_hand):
    public, secret = zmq.curve_keypair()
    kernel = by_hand(curve_publickey=public.decode(), curve_secretkey=secret.decode(), unknown=[1])

    def encrypt(socket):
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_serverkey = public

    for channel, kind in {
        "shell": zmq.DEALER,
        "control": zmq.DEALER,
        "stdin": zmq.DEALER,
        "iopub": zmq.SUB,
        "hb": zmq.REQ,
    }.items():
        assert kernel.handshake(channel, kind, encrypt)
        assert not kernel.handshake(channel, kind, lambda socket: None)
    assert kernel.ask_for_info(encrypt)["status"] == "ok"


def test_the_connection_file_is_read_as_vs_code_passes_it_and_as_editors_save_it(by_hand):
    def save(path, fields):
        path.write_bytes(
            b"\xef\xbb\xbf" + json.dumps(fields, indent=1).replace("\n", "\r\n").encode()
        )

    kernel = by_hand(name="a b.json", flag='--f="{}"', save=save)
    assert kernel.ask_for_info(lambda socket: None)["status"] == "ok"


def test_options_for_ipython_are_passed_on(start):
    kernel = start(
        "--HistoryManager.hist_file=:memory:",
        "--InteractiveShell.ast_node_interactivity",
        "all",
        "--IPKernelApp.exec_lines=early=1",
    )
    assert len(kernel.ok("early; 2").of_type("execute_result")) == 2


def assert_nothing_is_left(kernel, processes):
    assert len(processes) >= 4
    await_end(processes)
    assert list((kernel.state / "sessions").iterdir()) == []
    assert not any(folder.exists() for folder in kernel.cgroups)


def start_with_children(start, code, **options):
    kernel = start(**options)
    request = kernel.start(WITH_CHILDREN + code)
    processes = descendants(kernel.process.pid)
    groups = [line.split(":") for line in Path(f"/proc/{processes[-1]}/cgroup").read_text().split()]
    kernel.cgroups = [
        Path(f"/sys/fs/cgroup/{name}{path}") for _, name, path in groups if "redoubt-" in path
    ]
    return kernel, request, processes


@pytest.mark.parametrize(
    ("channel", "code"),
    [("control", "sum(range(10**12))"), ("shell", "import time; time.sleep(600)")],
)
def test_shutdown_works_while_a_cell_runs_and_every_request_is_answered(start, channel, code):
    kernel, running, processes = start_with_children(start, code)
    queued = kernel.submit("1")
    kernel.ask("kernel_info_request", "control")
    assert kernel.ask("shutdown_request", channel, restart=True).content == {
        "status": "ok",
        "restart": True,
    }
    assert kernel.collect(running).status == "error"
    assert kernel.collect(queued).status == "aborted"
    assert kernel.process.wait(PATIENCE) == 0
    assert_nothing_is_left(kernel, processes)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_takes_the_sandbox_along(start, number):
    kernel, _, processes = start_with_children(start, "sum(range(10**12))")
    kernel.process.send_signal(number)
    kernel.process.wait(PATIENCE)
    assert_nothing_is_left(kernel, processes)


def test_the_kernel_ends_with_its_parent(start):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent:
        options = {"env": {"JPY_PARENT_PID": str(parent.pid)}, "launch": {"independent": True}}
        kernel, _, processes = start_with_children(start, "", **options)
    assert kernel.process.wait(PATIENCE) == 0
    assert_nothing_is_left(kernel, processes)


@pytest.mark.parametrize("extra", ["", "threading.Thread(target=threading.Event().wait).start()"])
def test_exit_ends_the_kernel_after_its_exit_handlers(fresh, extra):
    fresh.ok(f"import atexit, threading; atexit.register(print, 'farewell'); {extra}")
    request = fresh.submit("exit()")
    assert fresh.collect(request).content["payload"][0]["source"] == "ask_exit"
    fresh.await_text(request, "farewell")
    assert fresh.process.wait(PATIENCE) == 0


def test_a_store_that_no_session_holds_is_swept_and_a_live_one_is_not(start, base):
    env = {"XDG_STATE_HOME": str(base / "state")}
    first = start(env=env)
    first.ok(
        "import os\nopen('mine', 'w').write('1')\nos.chdir('/tmp')\n"
        "for _ in range(1100): os.mkdir('deep'); os.chdir('deep')"
    )
    sessions = base / "state/redoubt/sessions"
    (sessions / "stale/sub").mkdir(parents=True)
    (sessions / "stale/link").symlink_to(first.folder)
    (first.folder / "precious").write_text("")
    start(env=env).stop()
    assert len(list(sessions.iterdir())) == 1
    assert (first.folder / "precious").exists()
    assert first.value(f"open('{first.folder}/mine').read()") == "'1'"
    first.stop()
    assert list(sessions.iterdir()) == []
