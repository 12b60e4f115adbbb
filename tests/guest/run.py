"""Runs a command in a QEMU guest that has cgroup v2 alone, once in each scenario.

The guest sees /usr and this checkout read-only, and has no network. It is emulated, so it needs
neither KVM nor root, only an x86-64 Debian with qemu-system-x86, busybox-static, cpio and
e2fsprogs. Debian's kernel is downloaded once; remove build/guest to get a newer one.
"""

import argparse
import lzma
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
CACHE = CHECKOUT / "build/guest"
SCENARIOS = ["root", "delegated", "systemd"]
DISK_SIZE = "3G"
XZ_MAGIC = b"\xfd7zXZ\0"

# Each comes after those it needs.
MODULES = """virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
    virtio_console virtio_blk 9pnet 9pnet_virtio netfs fscache 9p
    crc32c_generic crc16 mbcache jbd2 ext4 overlay""".split()  # noqa: SIM905

# The part of /etc that programs in /usr rely on. The rest describes the host, or is its secret.
ETC = ["alternatives", "ld.so.cache", "localtime", "os-release", "python3*"]

KERNEL_OPTIONS = [
    "console=ttyS0 quiet",
    "panic=-1 reboot=t",  # QEMU exits when the guest panics
    "cgroup_no_v1=all",
    "tsc=reliable",  # otherwise every reading of the clock goes to an emulated device
    "cryptomgr.notests mitigations=off",  # both are slow to emulate
    "norandmaps",  # QEMU reuses translated code only if it is at the same address
]


def fetch_kernel(scratch: Path) -> Path:
    """Returns a folder that holds vmlinux and the modules."""
    kernel = CACHE / "kernel"
    if kernel.exists():
        return kernel
    depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
    package = re.search(r"linux-image-\d\S+", depends)
    if not package:
        sys.exit("guest: apt knows of no kernel. Run `apt-get update` and try again.")
    subprocess.check_call(["apt-get", "download", "-qq", package[0]], cwd=scratch)
    unpacked, staged = scratch / "package", scratch / "kernel"
    subprocess.check_call(["dpkg-deb", "-x", next(scratch.glob("*.deb")), unpacked])
    staged.mkdir()
    # The host decompresses the kernel many times faster than the guest does.
    image = next(unpacked.glob("boot/vmlinuz-*")).read_bytes()
    vmlinux = lzma.LZMADecompressor().decompress(image[image.index(XZ_MAGIC) :])
    (staged / "vmlinux").write_bytes(vmlinux)
    for module in unpacked.rglob("*.ko"):
        if module.stem in MODULES:
            module.rename(staged / module.name)
    return staged.rename(kernel)


def make_initramfs(scratch: Path, kernel: Path, scenarios: list[str], command: list[str]) -> None:
    root = scratch / "root"
    (root / "etc").mkdir(parents=True)
    etc = [path for pattern in ETC for path in Path("/etc").glob(pattern)]
    subprocess.check_call(["cp", "-a", *etc, root / "etc"])
    subprocess.check_call(["cp", "/bin/busybox", HERE / "init", *kernel.glob("*.ko"), root])
    (root / "modules").write_text("\n".join(MODULES) + "\n")
    arguments = shlex.join([str(CHECKOUT), " ".join(scenarios), *command])
    (root / "arguments").write_bytes(os.fsencode(f"set -- {arguments}\n"))
    names = subprocess.check_output(["find", "."], cwd=root)
    cpio = ["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", "../initramfs"]
    subprocess.run(cpio, input=names, cwd=root, check=True)


def make_disk(scratch: Path) -> None:
    mkfs = ["/sbin/mkfs.ext4", "-q", "-O", "^has_journal", "disk", DISK_SIZE]
    subprocess.check_call(mkfs, cwd=scratch, stdout=subprocess.DEVNULL)


def qemu_command(kernel: Path) -> list[str]:
    """Relative paths are those of the scratch folder."""
    words = """qemu-system-x86_64 -M q35,sata=off,smbus=off -accel tcg -smp 2 -m 2G
        -nodefaults -display none -nic none -no-reboot -serial file:console -initrd initramfs
        -drive file=disk,format=raw,if=virtio,cache=unsafe -device virtio-serial"""
    command = [*words.split(), "-kernel", f"{kernel}/vmlinux", "-append", " ".join(KERNEL_OPTIONS)]
    for number, name in enumerate(["output", "statuses"], 1):
        command += ["-chardev", f"file,id={name},path={name}"]
        command += ["-device", f"virtserialport,chardev={name},nr={number}"]
    for tag, path in {"usr": "/usr", "checkout": str(CHECKOUT).replace(",", ",,")}.items():
        share = f"local,path={path},mount_tag={tag},readonly=on,security_model=none,multidevs=remap"
        command += ["-virtfs", share]
    return command


def run_guest(scratch: Path, kernel: Path, seconds: float) -> str | None:
    """Relays the guest's output until it ends. Returns what went wrong with QEMU, if anything."""
    deadline = time.monotonic() + seconds
    for name in ["console", "output", "statuses"]:
        (scratch / name).touch()
    # The guest's output goes through a file, so that none is lost to a slow reader at power-off.
    with (
        (scratch / "output").open("rb") as output,
        subprocess.Popen(qemu_command(kernel), cwd=scratch, stdin=subprocess.DEVNULL) as qemu,
    ):
        try:
            while time.monotonic() < deadline:
                status = qemu.poll()
                sys.stdout.buffer.write(output.read())
                sys.stdout.flush()
                if status is not None:
                    return f"QEMU exited with status {status}" if status else None
                time.sleep(0.1)
            return f"stopped after {seconds:g} s (--timeout)"
        finally:
            qemu.kill()


def report(scratch: Path, scenarios: list[str], trouble: str | None) -> bool:
    """A scenario passes only on the guest's word: QEMU exits with 0 after a panic too."""
    statuses = dict(re.findall(r"(\w+) (\d+)\n", (scratch / "statuses").read_text()))
    if trouble or len(statuses) < len(scenarios):
        console = (scratch / "console").read_text(errors="replace").splitlines()
        print(f"\nguest: {trouble or 'ended early'}. Its console:", *console[-60:], sep="\n")
    for scenario in scenarios:
        status = statuses.get(scenario)
        verdict = {None: "did not finish", "0": "passed"}.get(status, f"failed ({status})")
        print(f"guest: {scenario} {verdict}")
    return not trouble and all(statuses.get(scenario) == "0" for scenario in scenarios)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--as", dest="scenarios", action="append", choices=SCENARIOS, help="default: all"
    )
    parser.add_argument(
        "--timeout", type=float, default=1800, help="seconds for all scenarios (%(default)s)"
    )
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    options = parser.parse_args()
    scenarios = list(dict.fromkeys(options.scenarios or SCENARIOS))

    # Leaving by an exception ends QEMU and removes the disk.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.umask(0o022)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        scratch = Path(folder)
        kernel = fetch_kernel(scratch)
        make_initramfs(scratch, kernel, scenarios, options.command)
        make_disk(scratch)
        trouble = run_guest(scratch, kernel, options.timeout)
        return 0 if report(scratch, scenarios, trouble) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"guest: {error}\nSee --help for what it needs.")
    except KeyboardInterrupt:
        sys.exit("guest: interrupted")
