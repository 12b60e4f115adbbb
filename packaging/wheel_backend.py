"""The build backend (PEP 517): a wheel is `make install` beside the Python package.

It needs nothing from an index, so that a checkout can be installed on a machine without one. As a
script it writes the wheel to FOLDER, or with --unpacked the package and its metadata alone.

Usage: wheel_backend.py [--unpacked] FOLDER
"""

import base64
import hashlib
import os
import re
import shutil
import stat
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
VERSION = re.findall(r'REDOUBT_VERSION "(.*)"', (ROOT / "common/version.h").read_text())[0]
STEM = f"{PROJECT['name']}-{VERSION}"
TAG = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
# A wheel cannot know its prefix, so its kernelspec names the program from its own folder.
RELATIVE_PROGRAM = "{resource_dir}/../../../../bin/redoubt"
SOURCES = ["common", "kernel", "kernelspec", "packaging", "python", "sandbox", "tools", "worker"]
SOURCES += ["docs", "extension", "notebooks"]
SOURCES += ["CHANGELOG.md", "Makefile", "README.md", "pyproject.toml"]


def _describe() -> str:
    extras = PROJECT["optional-dependencies"]
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {PROJECT['name']}",
        f"Version: {VERSION}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        "Description-Content-Type: text/markdown",
        *(f"Requires-Dist: {need}" for need in PROJECT["dependencies"]),
        *(f"Provides-Extra: {extra}" for extra in extras),
        *(
            f'Requires-Dist: {need}; extra == "{extra}"'
            for extra in extras
            for need in extras[extra]
        ),
    ]
    return "\n".join([*lines, "", (ROOT / PROJECT["readme"]).read_text(encoding="utf-8")])


def _list_entry_points() -> str:
    return "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in PROJECT["entry-points"].items()
    )


def _list_package() -> dict[str, bytes]:
    parent = ROOT / "python"
    paths = [parent / "redoubt/py.typed", *sorted(parent.glob("redoubt/**/*.py"))]
    return {str(path.relative_to(parent)): path.read_bytes() for path in paths} | {
        f"{STEM}.dist-info/METADATA": _describe().encode(),
        f"{STEM}.dist-info/entry_points.txt": _list_entry_points().encode(),
    }


def _list_installed() -> dict[str, bytes]:
    if not shutil.which("make"):
        sys.exit("Building Redoubt needs make. On Debian, run: tools/install-deps build")
    with tempfile.TemporaryDirectory() as stage:
        settings = [f"DESTDIR={stage}", "PREFIX=", f"PROGRAM={RELATIVE_PROGRAM}", "OWN_PYTHON=yes"]
        jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{os.cpu_count()}"]
        subprocess.run(["make", *jobs, "install", "STRIP=strip", *settings], cwd=ROOT, check=True)
        paths = sorted(path for path in Path(stage).rglob("*") if path.is_file())
        files = {str(path.relative_to(stage)): path.read_bytes() for path in paths}
    places = {name: re.sub("^data/bin/", "scripts/", f"data/{name}") for name in files}
    return {f"{STEM}.data/{places[name]}": contents for name, contents in files.items()}


def _record(files: dict[str, bytes], own_name: str) -> bytes:
    def digest(contents: bytes) -> str:
        return base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode().rstrip("=")

    rows = [f"{name},sha256={digest(each)},{len(each)}\n" for name, each in files.items()]
    return "".join([*rows, f"{own_name},,\n"]).encode()


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None
) -> str:
    files = _list_installed() | _list_package()
    header = f"Wheel-Version: 1.0\nGenerator: redoubt\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    files[f"{STEM}.dist-info/WHEEL"] = header.encode()
    record = f"{STEM}.dist-info/RECORD"
    files[record] = _record(files, record)
    path = Path(wheel_directory, f"{STEM}-{TAG}.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for name, contents in files.items():
            entry = zipfile.ZipInfo(name)
            is_program = contents.startswith((b"#!", b"\x7fELF"))
            entry.external_attr = (stat.S_IFREG | (0o755 if is_program else 0o644)) << 16
            wheel.writestr(entry, contents, zipfile.ZIP_DEFLATED)
    return path.name


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    def without_caches(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if entry.name.endswith(("__pycache__", ".ipynb_checkpoints")) else entry

    path = Path(sdist_directory, f"{STEM}.tar.gz")
    with tarfile.open(path, "w:gz") as archive, tempfile.NamedTemporaryFile() as description:
        for name in SOURCES:
            archive.add(ROOT / name, f"{STEM}/{name}", filter=without_caches)
        Path(description.name).write_bytes(_describe().encode())
        archive.add(description.name, f"{STEM}/PKG-INFO")
    return path.name


def unpack(folder: Path) -> None:
    for name, contents in _list_package().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--unpacked", folder]:
            unpack(Path(folder))
        case [folder]:
            print(Path(folder, build_wheel(folder)))
        case _:
            sys.exit(__doc__)
