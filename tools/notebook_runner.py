"""Runs a notebook through nbclient, on a kernel that need not be installed."""

import functools
import json
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

# nbclient can miss a reply while it serves an Output widget, and then waits this long.
CELL_TIMEOUT = 60


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def write_kernelspec(folder: Path, argv: list[str]) -> None:
    folder.mkdir(parents=True)
    spec = {
        "argv": [*argv, "-f", "{connection_file}"],
        "display_name": folder.name,
        "language": "python",
    }
    (folder / "kernel.json").write_text(json.dumps(spec))


def run_notebook(
    notebook: Any,
    kernelspec: Path,
    folder: Path,
    env: dict[str, str],
    after_cell: Callable[..., Any] | None = None,
) -> None:
    """Fill in the outputs of every cell, going on after errors. `env` is added to the kernel's.

    `after_cell` gets nbclient's arguments and `client`, and may be a coroutine function.
    """
    with tempfile.TemporaryDirectory() as sockets:
        manager = AsyncKernelManager(
            kernel_name=kernelspec.name,
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(kernelspec.parent)]),
            transport="ipc",
            ip=f"{sockets}/kernel",
        )
        client = NotebookClient(notebook, manager, timeout=CELL_TIMEOUT, allow_errors=True)
        if after_cell:
            client.on_cell_executed = functools.partial(after_cell, client=client)
        client.execute(cwd=str(folder), env=os.environ | env, cleanup_kc=True)
