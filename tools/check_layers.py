"""Checks the structure that docs/architecture.md describes.

Usage: check_layers.py BUILD, in the root of a tree whose objects are in BUILD.
"""

import ast
import graphlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include or import only those that stand after it.
LAYERS = """
    kernel kernel/cli/commands kernel/cli kernel/mcp kernel/runner kernel/notebook kernel/client
    kernel/mapping kernel/jupyter kernel/transport kernel/session kernel/magics
    kernel/oneshot kernel/context
    kernel/output kernel/recovery kernel/worker kernel/journal kernel/planning kernel/history
    sandbox sandbox/pool sandbox/launcher sandbox/backends sandbox/broker sandbox/mounts
    sandbox/limits sandbox/state sandbox/workspace sandbox/snapshots sandbox/control
    worker worker/subshells worker/debugging worker/restore worker/checkpoints
    worker/ipython worker/api worker/output worker/tracking worker/libraries
    worker/saving worker/analysis worker/values worker/native worker/runtime worker/protocol
    worker/wasm worker/site worker/overlay worker/preload
    sandbox/layers sandbox/markup sandbox/seccomp sandbox/policy sandbox/network
    sandbox/python sandbox/init common/json common/os common
""".split()  # noqa: SIM905
MAX_MODULES = 14
# These reach the worker, the clock and the journal's file only through tables of functions.
WITHOUT_IO = (
    "kernel/session",
    "kernel/recovery",
    "kernel/worker",
    "kernel/planning",
    "kernel/history",
)
PURE = re.compile(
    r"_*(mem|str|json_|v?snprintf|stack_chk|ctype|sig(abbrev|descr)|errno|assert|GLOBAL)|(free|qsort|qsort_r)$"
)


def list_sources() -> list[Path]:
    tops = map(Path, {name.partition("/")[0] for name in LAYERS})
    return sorted(
        path for top in tops for path in top.rglob("*") if path.suffix in (".c", ".h", ".py")
    )


def list_used(path: Path) -> Iterator[Path]:
    """The files or folders of the project that it includes or imports."""
    if path.suffix != ".py":
        for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', path.read_text(), re.M):
            yield from (each for each in (path.parent / name, Path(name)) if each.is_file())
        return
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            yield from (base / each.name if base.is_dir() else base for each in node.names)


def check_folders(sources: list[Path]) -> Iterator[str]:
    for folder in sorted({str(path.parent) for path in sources}):
        modules = {path.stem for path in sources if str(path.parent) == folder} - {"__init__"}
        if folder not in LAYERS:
            yield f"{folder}: it is not among the layers"
        if len(modules) > MAX_MODULES:
            yield f"{folder}: it has {len(modules)} modules, and needs dividing"
    for path in (path for path in sources if str(path.parent) in LAYERS):
        allowed = LAYERS[LAYERS.index(str(path.parent)) :]
        for used in list_used(path):
            if (folder := os.path.relpath(used if used.is_dir() else used.parent)) not in allowed:
                yield f"{path}: it uses {folder}, which is no lower layer"
        may_see_zmq = str(path.parent) == "kernel/transport" and path.suffix == ".c"
        if re.search(r"include\s*.zmq\.h", path.read_text()) and not may_see_zmq:
            yield f"{path}: only the .c files of kernel/transport may include zmq.h"


def list_symbols(build: Path, source: Path, kind: str) -> list[str]:
    command = [
        "nm",
        "--extern-only",
        "--format=just-symbols",
        kind,
        build / source.with_suffix(".o"),
    ]
    return subprocess.check_output(list(map(str, command)), text=True).split()


def check_calls(build: Path, sources: list[Path]) -> Iterator[str]:
    homes = {name: each for each in sources for name in list_symbols(build, each, "--defined-only")}
    calls = {each: list_symbols(build, each, "--undefined-only") for each in sources}
    graph = {
        each: {homes[name] for name in names if name in homes} for each, names in calls.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "these call each other in a circle: " + " <- ".join(map(str, error.args[1]))
    for source in (each for each in sources if str(each.parent) in WITHOUT_IO):
        for name in calls[source]:
            is_io = (
                str(homes[name].parent) in ("common/os", "sandbox")
                if name in homes
                else not PURE.match(name)
            )
            if is_io or name == "units_now":
                yield f"{source}: it calls {name}, but is to do no I/O"


def main() -> None:
    sources = list_sources()
    linked = [each for each in sources if each.suffix == ".c" and each.parts[0] != "worker"]
    faults = [*check_folders(sources), *check_calls(Path(sys.argv[1]), linked)]
    sys.exit("\n".join(dict.fromkeys(faults)) or None)


if __name__ == "__main__":
    main()
