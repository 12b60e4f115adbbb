"""Shell commands and their exit status, and code that runs in a namespace of its own."""

import ast
import asyncio
import contextlib
import inspect
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from IPython.core import interactiveshell
from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from ..api.processes import without_colours
from ..output import parents, streams
from ..runtime.background import is_beside_cell

_FOLDER = "__folder__"
_VERBATIM = re.compile(r"%%(shell|namespace)( .*)?\n")


def _note_status(shell: Any, status: int) -> None:
    """As a shell has it. That of a failure stands for the cell."""
    if not is_beside_cell():
        shell.exit_status = (128 - status if status < 0 else status) or shell.exit_status or 0


class _Module:
    """A real one cannot be given its dict."""

    __spec__ = None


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
            with self._as_main(names):
                return self._run(cell, names)
        finally:
            with contextlib.suppress(FileNotFoundError):
                names[_FOLDER] = os.getcwd()
            os.chdir(outer)

    @contextlib.contextmanager
    def _as_main(self, names: dict[str, Any]) -> Iterator[None]:
        """So that magics and pickle use them too."""
        shell, module = self.shell, _Module()
        module.__dict__ = names
        outer = shell.user_ns, shell.user_module, sys.modules["__main__"]
        try:
            shell.user_module = sys.modules["__main__"] = module  # type: ignore[assignment]
            shell.user_ns = names
            yield
        finally:
            shell.user_ns, shell.user_module, sys.modules["__main__"] = outer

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

    def transform_cell(cell: str) -> Any:
        """IPython would take what looks like a prompt or an indent out of these."""
        if not (found := _VERBATIM.match(cell)):
            return transform(cell)
        parts = found[1], (found[2] or "").strip(), cell[found.end() :]
        return f"get_ipython().run_cell_magic{parts!r}\n"

    vars(interactiveshell)["system"] = run_line
    transform = shell.input_transformer_manager.transform_cell
    shell.input_transformer_manager.transform_cell = transform_cell
    magics = _Magics(shell)
    shell.register_magic_function(magics.run_shell, "cell", "shell")
    shell.register_magic_function(magics.namespace, "cell", "namespace")
