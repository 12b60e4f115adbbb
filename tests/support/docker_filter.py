"""Runs a command beneath a seccomp filter that refuses what Docker's default one refuses."""

import ctypes
import errno
import os
import sys

REFUSED = """
    unshare setns mount umount2 pivot_root open_tree move_mount fsopen fsconfig fsmount fspick
    mount_setattr sethostname setdomainname pidfd_getfd kcmp userfaultfd process_madvise bpf keyctl
    add_key request_key perf_event_open open_by_handle_at fanotify_init io_uring_setup mbind
    get_mempolicy set_mempolicy move_pages
""".split()  # noqa: SIM905
NAMESPACES = [0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000]
ALLOW, ERRNO, MASKED_EQUAL, OTHER_ABI = 0x7FFF0000, 0x50000, 7, 2


class Test(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def load():
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(ALLOW))
    assert not library.seccomp_attr_set(rules, OTHER_ABI, ALLOW)

    def refuse(name, code, *tests):
        number = library.seccomp_syscall_resolve_name(name.encode())
        array = (Test * len(tests))(*tests)
        assert not library.seccomp_rule_add_array(rules, ERRNO | code, number, len(tests), array)

    for name in REFUSED:
        refuse(name, errno.EPERM)
    for flag in NAMESPACES:
        refuse("clone", errno.EPERM, Test(0, MASKED_EQUAL, flag, flag))
    refuse("clone3", errno.ENOSYS)
    assert not library.seccomp_load(rules)


if __name__ == "__main__":
    load()
    os.execvp(sys.argv[1], sys.argv[1:])
