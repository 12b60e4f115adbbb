"""Runs the tour on Redoubt and shows each cell. It fails unless every claim of the tour holds.

Usage: demo.py REDOUBT NOTEBOOK OUTPUT_FOLDER
"""

import base64
import socket
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import nbformat
from notebook_runner import run_notebook, without_colours


def output_text(output: Any, folder: Path) -> str:
    if output.output_type == "stream":
        return str(output.text)
    if output.output_type == "error":
        return without_colours(output.traceback[-1])
    if "image/png" in output.data:
        (folder / "plot.png").write_bytes(base64.b64decode(output.data["image/png"]))
        return f"(a plot, saved as {folder / 'plot.png'})"
    return str(output.data["text/plain"])


def was_reached(listener: socket.socket) -> bool:
    listener.setblocking(False)
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def check_claims(notebook: Any, listener: socket.socket) -> bool:
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    errors = [output.ename for output in outputs if output.output_type == "error"]
    results = [output.data for output in outputs if output.output_type == "execute_result"]
    reached_from_inside = was_reached(listener)
    socket.create_connection(listener.getsockname()).close()
    claims = {
        "the plot was drawn": any("image/png" in output.get("data", {}) for output in outputs),
        "the listener answers outside the sandbox, and no cell reached it": (
            was_reached(listener) and not reached_from_inside
        ),
        "the segfault was one cell's error, and the only one": errors == ["InterpreterCrashed"],
        "the variables are as they were": len(results) == 2 and results[0] == results[1],
    }
    print()
    for claim, holds in claims.items():
        print("ok    " if holds else "FAILED", claim)
    return all(claims.values())


def main(redoubt: str, source: Path, folder: Path) -> int:
    def show(cell: Any, **ignored: object) -> None:
        print(f"\nIn [{cell.execution_count}]:\n{textwrap.indent(cell.source, '    ')}")
        for output in cell.outputs:
            print(textwrap.indent(output_text(output, folder).rstrip(), "  > "), flush=True)

    notebook = nbformat.read(source, as_version=4)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        install = [redoubt, "install", f"--prefix={folder}", f"--python={sys.executable}"]
        if subprocess.run([*install, f"--env=TOUR_PORT={port}"]).returncode:
            return 1
        print(f"The demo listens on 127.0.0.1:{port}, outside the sandbox.")
        kernelspec = folder.resolve() / "share/jupyter/kernels/redoubt"
        run_notebook(notebook, kernelspec, source.parent, {}, show)
        nbformat.write(notebook, folder / source.name)
        return 0 if check_claims(notebook, listener) else 1


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
