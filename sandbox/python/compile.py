"""Runs on the host. Reads paths and sources as parts, and writes the paths and contents of .pyc."""

import sys

if sys.path and not sys.path[0]:
    del sys.path[0]

import marshal
import os
from importlib.util import MAGIC_NUMBER, cache_from_source

UNCHECKED_HEADER = MAGIC_NUMBER + b"\1" + bytes(11)


def read_part() -> bytes:
    return sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4), "little"))


def write_part(part: bytes) -> None:
    sys.stdout.buffer.write(len(part).to_bytes(4, "little") + part)


def compile_ipython() -> None:
    """uv compiles nothing, and no sandbox can write there. Python does so at an import."""
    prefix = os.path.dirname(os.path.dirname(sys.executable))
    packages = f"{prefix}/lib/python3.{sys.version_info.minor}/site-packages"
    is_uvs = os.path.exists(f"{packages}/_virtualenv.pth")
    if is_uvs and os.access(f"{packages}/IPython", os.W_OK):
        import subprocess

        subprocess.run([sys.executable, "-Ic", "import IPython"], capture_output=True)


for name in iter(read_part, b""):
    code = compile(read_part(), name.decode(), "exec")
    write_part(cache_from_source(name.decode()).encode())
    write_part(UNCHECKED_HEADER + marshal.dumps(code))
compile_ipython()
