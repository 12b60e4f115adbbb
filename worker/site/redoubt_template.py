"""Writes the dump that other sandboxes start from; see sandbox/pool/template.h."""

import ctypes
import gc
import os
import re
import stat

import redoubt_seeds
from redoubt_preload import LIBRARY

# With more in its own folders, there is no dump.
MAX_FILES_SIZE = 16 << 20
ENTRY_SIZE = 4096

FOLDERS = list(filter(None, os.environ.pop("REDOUBT_TEMPLATE").split("\n")))
FUNCTIONS = ctypes.PyDLL(LIBRARY)
WATCH = redoubt_seeds.Watch(FUNCTIONS.redoubt_count_draws)


def list_mount_points() -> "set[bytes]":
    with open("/proc/self/mountinfo", "rb") as file:
        escaped = [line.split()[4] for line in file]
    return {re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), each) for each in escaped}


def read_files() -> "list[tuple[bytes, os.stat_result, bytes]]":
    """Each folder before what it holds. Raises OSError for what cannot be taken along."""
    found, size, mounted = [], 0, list_mount_points()
    folders = list(map(os.fsencode, FOLDERS))
    for folder in folders:
        for path in {os.path.join(folder, name) for name in os.listdir(folder)} - mounted:
            status, contents = os.lstat(path), b""
            size += ENTRY_SIZE + status.st_size
            if size > MAX_FILES_SIZE:
                raise OSError("they are too large")
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
            elif stat.S_ISLNK(status.st_mode):
                contents = os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    contents = file.read()
            else:
                raise OSError("one is no plain file")
            found.append((path, status, contents))
    return found


def write_files(files: "list[tuple[bytes, os.stat_result, bytes]]") -> None:
    for path, status, contents in files:
        if os.path.lexists(path):
            continue
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(path, stat.S_IMODE(status.st_mode))
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(contents, path)
        else:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, status.st_mode), "wb") as file:
                file.write(contents)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def is_alone() -> bool:
    """A copy would have no other process, and no file in the state that a writer has left."""
    for name in os.listdir("/proc/self/fd"):
        link = "/proc/self/fd/" + name
        is_file = os.path.isfile(link) and not os.readlink(link).startswith("/memfd:stdout")
        if is_file and os.lstat(link).st_mode & stat.S_IWUSR:
            return False
    return sum(map(str.isdigit, os.listdir("/proc"))) == 2


def dump() -> None:
    """Ends the template, and returns in each copy."""
    if not WATCH.stop():
        os._exit(1)
    redoubt_seeds.renew()  # the first time sets OpenSSL up, which the copies are spared
    path = FOLDERS[0] + "/.template"
    try:
        files = read_files()
    except OSError:
        os._exit(1)
    if not is_alone():
        os._exit(1)
    gc.collect()
    os.close(os.open(path, os.O_CREAT, 0o600))
    if result := FUNCTIONS.redoubt_dump_template(os.fsencode(path), os.getcwdb()):
        os._exit(result < 0)
    if FUNCTIONS.redoubt_next_dead_descriptor(0) >= 0:
        os._exit(1)
    write_files(files)
    redoubt_seeds.renew()
