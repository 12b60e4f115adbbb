"""A kernel started without jupyter_client's manager, for what that would not write or send."""

import json
import os
import subprocess

import zmq
from jupyter_client.session import Session
from zmq.utils.monitor import recv_monitor_message

from harness import PATIENCE, REDOUBT

CHANNELS = ("shell", "control", "stdin", "iopub", "hb")


def connection_fields(base):
    ports = {f"{name}_port": number for number, name in enumerate(CHANNELS, 1)}
    return {"transport": "ipc", "ip": str(base / "ipc"), "key": "the-key", **ports}


def save_plainly(path, fields):
    path.write_text(json.dumps(fields))


class HandStarted:
    def __init__(
        self, base, python, name="connection.json", flag="-f={}", save=save_plainly, **extra
    ):
        self.fields = connection_fields(base) | extra
        save(base / name, self.fields)
        self.context = zmq.Context()
        self.context.linger = 0
        self.process = subprocess.Popen(
            [REDOUBT, "kernel", f"--python={python}", flag.format(base / name)],
            cwd=base,
            env=os.environ | {"XDG_STATE_HOME": str(base / "state")},
        )

    def stop(self):
        self.context.destroy()
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0

    def endpoint(self, channel):
        return f"ipc://{self.fields['ip']}-{self.fields[f'{channel}_port']}"

    def handshake(self, channel, kind, prepare):
        """Whether the kernel accepts a socket that was prepared in this way."""
        events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        with self.context.socket(kind) as socket, socket.get_monitor_socket(events) as monitor:
            prepare(socket)
            socket.connect(self.endpoint(channel))
            assert monitor.poll(PATIENCE * 1000)
            event = recv_monitor_message(monitor)["event"]
            socket.disable_monitor()
        return event == zmq.EVENT_HANDSHAKE_SUCCEEDED

    def ask_for_info(self, prepare):
        session = Session(key=self.fields["key"].encode())
        with self.context.socket(zmq.DEALER) as socket:
            prepare(socket)
            socket.connect(self.endpoint("shell"))
            session.send(socket, "kernel_info_request")
            assert socket.poll(PATIENCE * 1000)
            return session.recv(socket)[1]["content"]
