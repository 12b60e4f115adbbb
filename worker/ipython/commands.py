"""Shell commands and their exit status, and code that runs in a namespace of its own."""

import ast
import asyncio
import contextlib
import inspect
import os
import shlex
import signal
import subprocess
from typing import Any

from IPython.core import interactiveshell
from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from ..api.processes import without_colours
from ..output import parents, streams

_FOLDER = "__folder__"


def _note_status(shell: Any, status: int) -> None:
    """As a shell has it. That of a failure stands for the cell."""
    shell.exit_status = (128 - status if status < 0 else status) or shell.exit_status or 0


class _Magics:
    def __init__(self, shell: Any) -> None:
        self.shell = shell

    @no_var_expand
    def run_shell(self, line: str, cell: str) -> None:
        """Run the cell in bash, with no input. Its exit status goes into the reply."""
        streams.flush()
        with subprocess.Popen(
            ["bash", "-c", cell.removesuffix("\n")],
            stdin=subprocess.DEVNULL,
            env=without_colours(os.environ),
            start_new_session=True,
        ) as process:
            try:
                _note_status(self.shell, process.wait())
            except KeyboardInterrupt:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise

    @no_var_expand
    def namespace(self, line: str, cell: str) -> Any:
        """`%%namespace NAME [FOLDER]` runs the cell with the dict NAME as its variables."""
        name, *folder = shlex.split(line) or [""]
        if not name.isidentifier():
            raise UsageError("`%%namespace` takes the name of a dict, and may take a folder")
        names = self.shell.user_ns.setdefault(name, {"__name__": "__main__"})
        outer = os.getcwd()
        os.chdir(names.get(_FOLDER) or (folder[0] if folder else outer))
        try:
            return self._run(cell, names)
        finally:
            with contextlib.suppress(FileNotFoundError):
                names[_FOLDER] = os.getcwd()
            os.chdir(outer)

    def _run(self, cell: str, names: dict[str, Any]) -> Any:
        source = self.shell.transform_cell(cell)
        file_name = self.shell.compile.cache(source, self.shell.execution_count, raw_code=cell)

        def evaluate(tree: ast.Module | ast.Expression, mode: str) -> Any:
            code = compile(tree, file_name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            result = eval(code, names)
            return asyncio.run(result) if code.co_flags & inspect.CO_COROUTINE else result

        tree = ast.parse(source, file_name)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr):
            return evaluate(tree, "exec")
        tree.body.pop()
        evaluate(tree, "exec")
        return evaluate(ast.Expression(last.value), "eval")


def install(shell: Any) -> None:
    system = vars(interactiveshell)["system"]

    def run_line(command: str) -> Any:
        """For `!command`. Nobody could answer one that reads from a program's terminal."""
        status = system(f"exec </dev/null; {command}" if parents.is_unattended() else command)
        _note_status(shell, status or 0)
        return status

    vars(interactiveshell)["system"] = run_line
    magics = _Magics(shell)
    shell.register_magic_function(magics.run_shell, "cell", "shell")
    shell.register_magic_function(magics.namespace, "cell", "namespace")
