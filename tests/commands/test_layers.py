"""tools/check_layers.py, on small trees that each have one fault. `make lint` runs it on ours."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT

SOUND = {
    "common/buffer.h": "",
    "kernel/cli/command.h": '#include "common/buffer.h"',
    "kernel/transport/wire.c": "#if 0\n#include <zmq.h>\n#endif",
    "common/os/loop.c": "void loop_run(void) {}",
    "kernel/cli/a.c": "void b(void); void a(void) { b(); }",
    "kernel/cli/b.c": "void b(void) {}",
    "worker/server.py": "from .protocol import channel",
    "worker/protocol/channel.py": "",
}
FAULTS = [
    ("common/buffer.h", '#include "kernel/cli/command.h"', "no lower layer"),
    ("common/buffer.h", " # include <kernel/cli/command.h>", "no lower layer"),
    ("common/buffer.h", '#include "../kernel/cli/command.h"', "no lower layer"),
    ("worker/protocol/channel.py", "from .. import server", "no lower layer"),
    ("worker/protocol/channel.py", "from ..server import Server", "no lower layer"),
    ("kernel/new/thing.h", "", "not among the layers"),
    ("kernel/transport/wire.h", "#include <zmq.h>", "may include zmq.h"),
    ("kernel/cli/b.c", "void a(void); void b(void) { a(); }", "in a circle"),
    ("kernel/session/s.c", "#include <unistd.h>\nvoid s(void) { close(3); }", "calls close"),
    ("kernel/session/s.c", "void loop_run(void); void s(void) { loop_run(); }", "calls loop_run"),
]


def check(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
        if name.endswith(".c"):
            output = Path(name).with_suffix(".o")
            subprocess.run(["cc", "-c", name, "-o", output], cwd=folder, check=True)
    command = [sys.executable, ROOT / "tools/check_layers.py", "."]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == bool(done.stderr)
    return done.stderr


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, SOUND) == ""


@pytest.mark.parametrize(("name", "text", "words"), FAULTS)
def test_a_fault_is_named(tmp_path, name, text, words):
    assert words in check(tmp_path, SOUND | {name: text})


def test_a_crowded_folder_is_named(tmp_path):
    assert "needs dividing" in check(tmp_path, {f"common/part{i}.h": "" for i in range(15)})
