"""Adds to the wheel what `make install` gives, with the libraries that the programs need."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# A wheel cannot know its prefix, so its kernelspec names the program from its own folder.
SETTINGS = ["PREFIX=", "PROGRAM={resource_dir}/../../../../bin/redoubt", "OWN_PYTHON=yes"]
OF_GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv))\.so\.")


def _bundle_libraries(stage: Path) -> None:
    """Where the Makefile's BUNDLED has the programs look."""
    listing = subprocess.check_output(["ldd", *stage.glob("bin/*")], text=True)
    (folder := stage / "lib/redoubt").mkdir(parents=True)
    for name, path in set(re.findall(r"(\S+) => (/.*) \(", listing)):
        if not OF_GLIBC.match(name):
            shutil.copy(path, folder / name)
            _add_licence(Path(path).resolve().name, stage / "share/doc/redoubt/licences")


def _add_licence(library: str, folder: Path) -> None:
    """Only Debian and its kin tell where that is."""
    if shutil.which("dpkg-query"):
        found = subprocess.run(["dpkg-query", "-S", f"*/{library}"], capture_output=True, text=True)
        package = found.stdout.partition(":")[0]
        if (path := Path("/usr/share/doc", package, "copyright")).is_file():
            folder.mkdir(exist_ok=True)
            shutil.copy(path, folder / package)


def _find_tag(stage: Path) -> str:
    """By the newest glibc that one of its files asks for."""
    files = [*stage.glob("bin/*"), *stage.glob("lib/redoubt/*")]
    minor = max(int(n) for each in files for n in re.findall(rb"GLIBC_2\.(\d+)", each.read_bytes()))
    return f"py3-none-manylinux_2_{minor}_{platform.machine()}"


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("make"):
            raise SystemExit(
                "Building Redoubt needs make. On Debian, run: tools/install-deps build"
            )
        self._stage = tempfile.TemporaryDirectory()
        stage = Path(self._stage.name)
        jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{os.cpu_count()}"]
        command = ["make", *jobs, "install", "BUNDLED=yes", "STRIP=strip", f"DESTDIR={stage}"]
        subprocess.run([*command, *SETTINGS], cwd=self.root, check=True)
        _bundle_libraries(stage)
        data = f"redoubt-{self.metadata.version}.data"
        places = {"bin": "scripts", "lib": "data/lib", "share": "data/share"}
        build_data["force_include"] |= {str(stage / a): f"{data}/{b}" for a, b in places.items()}
        build_data.update(pure_python=False, tag=_find_tag(stage))

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._stage.cleanup()
