"""Whatever a client or a cell sends, the kernel says what is wrong and goes on."""

import json
import struct
import uuid

import pytest

from by_hand import connection_fields
from harness import redoubt

DELIMITER = b"<IDS|MSG>"
RUN = b'{"code": "ran = True"}'


def craft(kernel, content=RUN, kind="execute_request", header=None, metadata=b"{}"):
    """A request's id, and its frames with a good signature."""
    request = uuid.uuid4().hex
    header = header or json.dumps({"msg_id": request, "msg_type": kind, "version": "5.3"}).encode()
    parts = [header, b"{}", metadata, content]
    return request, [DELIMITER, kernel.client.session.sign(parts), *parts]


def send(kernel, frames, channel="shell"):
    getattr(kernel.client, f"{channel}_channel").socket.send_multipart(frames)


def assert_dropped(kernel, frames, reason, channel="shell"):
    logged = len(kernel.log)
    send(kernel, frames, channel)
    kernel.ask("kernel_info_request", channel)
    assert f"dropped a message on {channel}" in kernel.log[logged:]
    assert reason in kernel.log[logged:]
    assert kernel.value("'ran' in globals()") == "False"


@pytest.mark.parametrize("channel", ["shell", "control"])
@pytest.mark.parametrize("signature", [b"0" * 64, b"", b"0" * 1000])
def test_a_wrong_signature_is_dropped(kernel, signature, channel):
    frames = craft(kernel)[1]
    assert_dropped(kernel, [DELIMITER, signature, *frames[2:]], "signature is wrong", channel)


def test_a_replayed_message_is_dropped(kernel):
    request, frames = craft(kernel)
    send(kernel, frames)
    assert kernel.collect(request).status == "ok"
    kernel.ok("del ran")
    assert_dropped(kernel, frames, "repeats an earlier message")


@pytest.mark.parametrize("kept", range(1, 6))
def test_a_cut_message_is_dropped(kernel, kept):
    assert_dropped(kernel, craft(kernel)[1][:kept], "cut short")


def test_a_message_without_its_delimiter_is_dropped(kernel):
    assert_dropped(kernel, craft(kernel)[1][1:], "delimiter")


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        (b'{"msg_type": "execute_request"', "not a JSON object"),
        (b"[]", "not a JSON object"),
        (b'{"msg_type": 7}', "msg_type"),
        (b'{"msg_type": "a\\"_request"}', "msg_type"),
        (b'{"msg_type": "execute_request"}' + b" " * 20000, "over 16 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_header_is_dropped(kernel, header, reason):
    assert_dropped(kernel, craft(kernel, header=header)[1], reason)


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"content": RUN[:-1]}, "content is not a valid JSON object"),
        ({"content": b'{"a":' + b"[" * 100000}, "content is not a valid JSON object"),
        ({"metadata": b"null"}, "metadata is not a valid JSON object"),
        ({"content": b'{"code": 5}'}, '"code" is missing or not a string'),
        ({"metadata": b'{"redoubt": {"timeout": "soon"}}'}, "timeout is not a number"),
        ({"kind": "teleport_request"}, "does not know this type"),
    ],
)
def test_a_signed_but_senseless_request_gets_an_error_and_idle(kernel, parts, reason):
    request, frames = craft(kernel, **parts)
    send(kernel, frames)
    result = kernel.collect(request)
    assert result.status == "error"
    assert reason in result.evalue


def test_an_unknown_message_that_is_no_request_is_logged_and_bracketed(kernel):
    assert kernel.await_idle(kernel.send("gossip")).types == ["status", "status"]
    assert "refused a gossip" in kernel.log


@pytest.mark.parametrize(
    "buffers", [[bytes(1 << 20)] * 129, [b""] * 70000], ids=["bytes", "frames"]
)
def test_an_oversized_request_gets_an_error_that_names_the_limit(kernel, buffers):
    request, frames = craft(kernel)
    send(kernel, frames + buffers)
    assert "128 MiB or 65536 frames" in kernel.collect(request).evalue


def test_what_python_sends_and_jansson_refuses_still_runs(kernel):
    metadata = (
        b'{"big": 99999999999999999999999, "\\u0000": NaN, "bytes": "\xff", "half": "\\ud800"}'
    )
    request, frames = craft(kernel, b'{"code": "len(\'\xff\')"}', metadata=metadata)
    send(kernel, frames)
    result = kernel.collect(request)
    assert result.value == "1"
    assert result.of_type("execute_input")[0]["code"] == "len('\ufffd')"


def test_the_parent_header_is_echoed_whole(kernel):
    header = {
        "msg_id": "odd",
        "msg_type": "kernel_info_request",
        "version": "5.3",
        "n": 2**70,
        "x": [0.1],
    }
    send(kernel, craft(kernel, b"{}", header=json.dumps(header).encode())[1])
    assert kernel.collect("odd").reply["parent_header"] == header


def record(kind, frame_type, request, payload=b""):
    return struct.pack("<6I", 0x54424452, kind, frame_type, request, 0, len(payload)) + payload


@pytest.mark.parametrize(
    "garbage",
    [
        b"garbage" * 1000,
        record(0, 999, 0),
        record(0, 16, 0, b"{}"),
        record(0, 20, 12345),
        record(0, 23, 1, b"x"),
        record(0, 25, 0, bytes(4)),
    ],
    ids=["noise", "unknown type", "second ready", "no such request", "malformed", "forged exit"],
)
def test_garbage_in_the_workers_channel_ends_the_sandbox_and_not_the_kernel(fresh, garbage):
    fresh.ok("kept = 1; open('file', 'w').write('text')")
    result = fresh.run(f"import os, time; os.write(4, {garbage!r}); time.sleep(600)")
    assert result.ename == "InterpreterCrashed"
    assert "into its channel to the kernel" in result.evalue
    assert "ending the sandbox" in fresh.log
    assert fresh.value("kept, open('file').read()") == "(1, 'text')"


def test_a_cell_cannot_speak_for_the_kernel(kernel):
    result = kernel.ok(
        "get_ipython().kernel.send_response(None, 'status', {'execution_state': 'idle'})"
    )
    assert len(result.of_type("status")) == 2
    assert "An output was dropped" in result.stderr


def test_a_cell_that_closes_every_descriptor_gets_an_error(fresh):
    fresh.ok("kept = 1")
    assert fresh.run("import os; os.closerange(0, 100)").ename == "InterpreterCrashed"
    assert fresh.value("kept") == "1"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (None, "No such file"),
        ("", "not valid JSON"),
        ('{"key": "the-key', "not valid JSON (line 1"),
        ("[]", "not a JSON object"),
        (" " * 2000000, "larger than 1 MiB"),
        ({"shell_port": None}, '"shell_port" is missing'),
        ({"hb_port": "5"}, '"hb_port"'),
        ({"iopub_port": 70000}, '"iopub_port"'),
        ({"key": None}, '"key" is missing'),
        ({"ip": 1}, '"ip" is not a string'),
        ({"transport": "udp"}, "not tcp or ipc"),
        ({"signature_scheme": "rot13"}, "signature_scheme"),
        ({"signature_scheme": "hmac-rot13"}, "signature_scheme"),
        ({"curve_publickey": "x" * 40}, "curve_secretkey"),
        ({"curve_secretkey": "~" * 40}, "curve_secretkey"),
        ({"ip": "/no/such/folder/ipc"}, "cannot bind the shell socket"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_connection_file_is_named_with_its_fault(
    base, python, monkeypatch, change, reason
):
    monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))
    path = base / "connection.json"
    if change is not None:
        path.write_text(
            change if isinstance(change, str) else json.dumps(connection_fields(base) | change)
        )
    result = redoubt("kernel", "-f", path, "--python", python, cwd=base)
    assert result.returncode == 1
    assert reason in result.stderr
    assert "the-key" not in result.stderr
    assert not list(base.glob("state/redoubt/sessions/*"))
