"""Shows argv[1] at argv[2] like a Windows drive: without case, and with modes of 0777."""

import os
import sys

from fusepy import FUSE, Operations

FIELDS = ("st_size", "st_nlink", "st_uid", "st_gid")


class Drive(Operations):
    use_ns = True

    def __call__(self, operation, path, *arguments):
        return super().__call__(operation, self.find(path), *arguments)

    def find(self, path):
        found = sys.argv[1]
        for name in filter(None, (path or "").split("/")):
            names = os.listdir(found) if os.path.isdir(found) else []
            found += "/" + next((each for each in names if each.lower() == name.lower()), name)
        return found

    def getattr(self, path, handle=None):
        status = os.lstat(path)
        dates = {f"st_{kind}time": getattr(status, f"st_{kind}time_ns") for kind in "amc"}
        return (
            {name: getattr(status, name) for name in FIELDS}
            | dates
            | {"st_mode": status.st_mode | 0o777}
        )

    def readdir(self, path, handle):
        return [".", "..", *os.listdir(path)]

    def open(self, path, flags):
        return os.open(path, flags)

    def create(self, path, mode):
        return os.open(path, os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def truncate(self, path, size, handle=None):
        os.truncate(path, size)

    def release(self, path, handle):
        os.close(handle)

    def rename(self, old, new):
        os.rename(old, self.find(new))

    def chmod(self, path, mode):
        pass

    def chown(self, path, uid, gid):
        os.chown(path, uid, gid)

    def utimens(self, path, times=None):
        os.utime(path, ns=times)

    mkdir, rmdir, unlink = os.mkdir, os.rmdir, os.unlink


if __name__ == "__main__":
    options = {"attr_timeout": 0, "entry_timeout": 0, "allow_other": sys.argv[3] == "all"}
    FUSE(Drive(), sys.argv[2], foreground=True, nothreads=True, use_ino=False, **options)
