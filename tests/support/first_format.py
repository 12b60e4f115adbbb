"""Writes held changes as the release with `redoubt ledger 1` has left them."""

import hashlib
import os
import stat
import struct
import time

from folders import fill

FILE, DELETION = 0, 4
HELD = 2
CONSTANT = 2
NOBODY = 65534


def stamp(path):
    if not os.path.lexists(path):
        return 0
    status, value = path.lstat(), 0
    for fact in (
        status.st_ino,
        status.st_size,
        status.st_mode,
        status.st_mtime_ns,
        status.st_ctime_ns,
    ):
        value = (value ^ fact) * 0x9E3779B97F4A7C15 % 2**64
        value ^= value >> 32
    return value


def part(data):
    return struct.pack("<I", len(data)) + data


def ledger(entries):
    """Each is a path, and then its kind, state, inner stamp, base and date."""
    rows = (
        part(path.encode()) + b"".join(part(struct.pack("<Q", each)) for each in numbers)
        for path, *numbers in entries
    )
    return b"redoubt ledger 1\n" + b"".join(map(part, rows))


def state_of(user, folder):
    return user.state / "folders" / hashlib.sha256(bytes(folder)).hexdigest()[:32]


def publish(user, folder, names):
    user.own()
    state_of(user, folder).mkdir(parents=True, exist_ok=True)
    entries = [(name, 0, 0, 0, stamp(folder / name), 0) for name in sorted(names)]
    (state_of(user, folder) / "published").write_bytes(ledger(entries))


def hold(user, folder, session, files, deleted=(), notebook=""):
    layer = state_of(user, folder) / "held" / session
    notes = {"kernel": "", "notebook": notebook, "owned": "", "mounted": ""}
    fill(layer, notes | {f"upper/{name}": text for name, text in files.items()})
    (layer / "hidden").write_bytes(part(bytes(folder / ".env")))
    (layer / "work/work/incompat/volatile").mkdir(parents=True)
    (layer / "work/work/incompat/volatile/dirty").touch()
    for name in deleted:
        os.mknod(layer / "upper" / name, stat.S_IFCHR, 0)
    for path in [layer, *layer.rglob("*")] if user.uid == 0 else []:
        os.chown(path, NOBODY, NOBODY)
    user.own()
    now = time.time_ns()
    entries = [(n, FILE, HELD, stamp(layer / "upper" / n), stamp(folder / n), now) for n in files]
    entries += [(name, DELETION, HELD, CONSTANT, stamp(folder / name), now) for name in deleted]
    (layer / "ledger").write_bytes(ledger(sorted(entries)))
    (layer / "work/work").chmod(0)
