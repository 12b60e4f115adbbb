"""Calls that the filter refuses. Their arguments are invalid or ask for nothing."""

import ctypes
import errno
import os
import signal

import pytest

# Calls with arguments of all ones fail early: no pointer, descriptor or set of flags is like that.
INVALID = [-1] * 5


def invalid(names):
    return dict.fromkeys(names.split(), INVALID)


REFUSED = {
    "mounts": invalid(
        "mount umount2 fsopen fspick open_tree move_mount mount_setattr chroot pivot_root "
        "name_to_handle_at open_by_handle_at"
    ),
    "namespaces": {
        "unshare": [0],
        "setns": INVALID,
        "clone3": [0, 0],
        # CLONE_NEWUSER and CLONE_NEWNS, each with CLONE_FS, which Linux refuses with EINVAL.
        "clone:user": [0x10000200, 0, 0, 0, 0],
        "clone:mount": [0x20200, 0, 0, 0, 0],
    },
    "other-processes": invalid(
        "ptrace process_vm_readv process_vm_writev pidfd_getfd process_madvise"
    ),
    "kernel-interfaces": invalid("io_uring_setup io_uring_enter bpf perf_event_open userfaultfd"),
    "machine": invalid("add_key request_key keyctl sethostname clock_settime syslog capset"),
    "socket-families": {
        "socket:vsock": [40, -1, 0],
        "socket:packet": [17, -1, 0],
        "socket:crypto": [38, -1, 0],
        "socket:netfilter": [16, -1, 12],
        "socketpair:tipc": [30, -1, 0, 0],
    },
    "requests": {
        "ioctl:TIOCSTI": [-1, 0x5412, 0],
        "ioctl:TIOCSTI-with-high-bits": [-1, 0x5412 | 1 << 32, 0],
        "ioctl:TIOCLINUX": [-1, 0x541C, 0],
        "ioctl:TIOCSETD": [-1, 0x5423, 0],
        "ioctl:FS_IOC_SETFLAGS": [-1, 0x40086602, 0],
    },
}

CALL_EACH = """
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
for name, words in {!r}.items():
    if libc.syscall(*map(ctypes.c_long, words)) != -1 or ctypes.get_errno() != {}:
        print(name)
"""


def calls(table):
    """Code that prints the names of those calls that exist."""
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    words = {name: [resolve(name.split(":")[0].encode()), *rest] for name, rest in table.items()}
    assert all(number >= 0 for number, *_ in words.values())
    return CALL_EACH.format(words, errno.ENOSYS)


def check_refused(user, table, *flags):
    result = user.confined(calls(table | {"getpid": []}), *flags)
    assert result.stdout == "getpid\n", result.stderr
    existing = user.unconfined(calls(table)).stdout.split()
    if existing != [*table]:
        pytest.skip(f"no control: the host itself lacks {set(table) - set(existing)}")


@pytest.mark.parametrize("kind", REFUSED)
def test_a_call_outside_the_allowlist_does_not_exist(user, kind):
    check_refused(user, REFUSED[kind])


def test_a_mode_that_the_filter_cannot_see_is_refused_where_writes_reach_the_host(user):
    check_refused(user, {"openat2": INVALID, "unshare": [0]}, "--files=rw")


def test_the_filter_holds_for_a_program_that_a_cell_runs(user):
    inner = calls({"unshare": [0], "getpid": []})
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}])"
    assert user.confined(code).stdout == "getpid\n"
    assert user.unconfined(code).stdout == "unshare\ngetpid\n"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="x32 is an ABI of x86-64")
def test_a_call_by_another_abi_ends_the_process(user):
    code = "import ctypes; ctypes.CDLL(None).syscall(0x40000000 | 39)"  # getpid
    assert user.confined(code).exit_code == 128 + signal.SIGSYS
    assert user.unconfined(code).returncode == 0
