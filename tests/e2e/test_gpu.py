"""--gpu, with stand-ins for NVIDIA's devices in a mount namespace of the test's."""

import glob
import os

import pytest

from harness import REDOUBT, redoubt

DEVICES = """
mkdir "$0"; mount -t tmpfs tmpfs "$0"
cp -a /dev/null /dev/zero /dev/full /dev/*random /dev/tty "$0"
for name in nvidia0 nvidiactl nvidia-uvm; do cp -a /dev/zero "$0/$name"; done
mount --move "$0" /dev; exec "$@"
"""
ASKING = """
import errno, fcntl, glob
def ask(request):
    try: fcntl.ioctl(open('/dev/zero'), request)
    except OSError as error: return errno.errorcode[error.errno]
print(*sorted(glob.glob('/dev/nv*')), ask(0xC020462A), ask(0x30000001), ask(0x5412))
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make devices")
def test_it_passes_the_devices_and_their_requests_and_nothing_forks(start, base):
    def start_with_devices(name, *flags):
        program = "unshare", "--mount", "sh", "-ec", DEVICES, str(base / name), REDOUBT
        return start(*flags, program=program, env={"CUDA_VISIBLE_DEVICES": "0"})

    assert start_with_devices("a").ok(ASKING).stdout.split() == ["ENOSYS"] * 3
    kernel = start_with_devices("b", "--gpu")
    devices = ["/dev/nvidia-uvm", "/dev/nvidia0", "/dev/nvidiactl"]
    assert kernel.ok(ASKING).stdout.split() == [*devices, "ENOTTY", "ENOTTY", "ENOSYS"]
    kernel.ok("import os; drawn = os.urandom(1 << 21); read = open('/dev/nvidia0', 'rb').read(1)")
    before = kernel.value("drawn[:8], read, os.environ['CUDA_VISIBLE_DEVICES']")
    assert not kernel.copies()
    kernel.crash()
    assert kernel.value("drawn[:8], read, os.environ['CUDA_VISIBLE_DEVICES']") == before


@pytest.mark.skipif(glob.glob("/dev/nvidia*") != [], reason="this machine has a GPU")
def test_a_machine_without_one_is_told_so(base):
    assert "there is no /dev/nvidia0" in redoubt("exec", "--gpu", "-c", "1", cwd=base).stderr


@pytest.mark.parametrize(
    ("flag", "cause"), [("--checkpoints=auto", "outlast a fork"), ("--backend=wasm", "no devices")]
)
def test_what_cannot_go_with_it_is_refused(flag, cause):
    assert cause in redoubt("policy", "--gpu", flag).stderr
