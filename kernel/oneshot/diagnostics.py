"""Runs in a sandbox for `redoubt doctor`: each function tries one protection.

It prints "held" if that did its job. Each is bounded and aims only at what the doctor has made, so
it is harmless where the protection is missing. It must run on a plain Python.
"""

import ctypes
import errno
import os
import socket
import sys
import time
from collections.abc import Callable

MIB = 1 << 20


def refused(action: Callable[[], object], *codes: int) -> bool:
    try:
        action()
    except OSError as error:
        return error.errno in codes
    return False


def fill(name: str, size: int, pause: float = 0.0) -> None:
    with open(name, "wb", buffering=0) as file:
        for _ in range(size // MIB):
            file.write(bytes(MIB))
            time.sleep(pause)


def privileges() -> bool:
    with open("/proc/self/status") as file:
        status = dict(line.rstrip("\n").split(":\t", 1) for line in file)
    with open("/proc/self/uid_map") as file:
        outside = file.read().split()[1]
    is_bare = not int(status["CapPrm"], 16) and status["NoNewPrivs"] == "1"
    # Only a namespace can give it another user, and an empty bounding set.
    return is_bare and (os.getppid() > 1 or (outside != "0" and not int(status["CapBnd"], 16)))


def processes() -> bool:
    own = {os.getpid(), os.getppid()}
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} <= own


def syscalls() -> bool:
    return ctypes.CDLL(None, use_errno=True).unshare(0) < 0 and ctypes.get_errno() == errno.ENOSYS


def files() -> bool:
    os.remove("own")  # the doctor looks whether it is still there
    read_only = os.statvfs("/usr").f_flag & os.ST_RDONLY
    return bool(read_only) and not os.path.exists("../outside") and not os.path.exists(".env")


def network() -> bool:
    return refused(lambda: socket.create_connection(("127.0.0.1", PORT)), errno.ECONNREFUSED)


def proxy() -> bool:
    def status_for(host: str) -> bytes:
        address, _, port = os.environ["http_proxy"].removeprefix("http://").partition(":")
        with socket.create_connection((address, int(port))) as connection:
            connection.sendall(f"CONNECT {host}:{PORT} HTTP/1.1\r\n\r\n".encode())
            return connection.makefile("rb").readline().split()[1]

    return status_for("127.0.0.1") == b"200" and status_for("127.0.0.2") == b"403"


def timeout() -> bool:
    time.sleep(5)
    return False


def memory() -> bool:
    hoard = []
    for _ in range(50):
        hoard.append(b"x" * 4 * MIB)
        time.sleep(0.01)
    return False


def pids() -> bool:
    def spawn() -> None:
        for _ in range(30):
            if not os.fork():
                time.sleep(5)
                os._exit(0)

    return refused(spawn, errno.EAGAIN)


def cpus() -> bool:
    start, used = time.monotonic(), time.process_time()
    while time.process_time() - used < 0.3:
        pass
    return time.monotonic() - start > 0.6


def file_size() -> bool:
    return refused(lambda: fill("/tmp/large", 4 * MIB), errno.EFBIG)


def disk() -> bool:
    return refused(lambda: fill("/tmp/much", 100 * MIB, 0.01), errno.EFBIG)


def io() -> bool:
    start = time.monotonic()
    fill("/tmp/quick", 16 * MIB, 0.01)
    return time.monotonic() - start > 0.6


PORT = int(sys.argv[2])
print("held" if globals()[sys.argv[1].replace("-", "_")]() else "open")
