"""IPython's shell, fitted to a Jupyter client."""

import contextlib
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

from IPython.core import page
from IPython.core.autocall import ZMQExitAutocall
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets import Bool, Type, default

from redoubt_protocol import Call

from ..analysis.continuation import Suspension
from ..output import errors, parents, streams
from ..output.display import KernelDisplayHook, KernelDisplayPublisher
from ..output.publishing import publish
from ..protocol import calls, channel
from ..protocol.encoding import Json, encode_text
from ..runtime.background import SubshellThread, is_beside_cell
from ..tracking import audit
from . import forks
from .magics import KernelMagics
from .output_history import OutputHistory
from .statements import Progress

_ENVIRONMENT = {
    "TERM": "xterm-color",
    "CLICOLOR": "1",
    "CLICOLOR_FORCE": "1",
    "FORCE_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
}
_GUIS_WITHOUT_WINDOWS = (
    None,
    "inline",
    "asyncio",
    "nbagg",
    "notebook",
    "webagg",
    "ipympl",
    "widget",
)

# Without one of these, IPython's own token transformers find nothing.
_IPYTHON_SYNTAX = re.compile(r"[%!?]|^\s*[,;/]", re.M)


class ZMQInteractiveShell(InteractiveShell):
    """Libraries tell a notebook by this class's name and module, so both are ipykernel's."""

    __module__ = "ipykernel.zmqshell"

    displayhook_class = Type(KernelDisplayHook)
    display_pub_class = Type(KernelDisplayPublisher)
    autoindent = Bool(False)
    displayhook: KernelDisplayHook
    payload_manager: Any
    kernel: Any = None
    list_variables: Callable[[], Json]
    progress = Progress()
    keepkernel_on_exit: bool | None = None
    # The last error that the current cell has shown, and whether showing its result raised it.
    shown_error: Json | None = None
    result_failed = False
    lacked: str | None = None  # the name of the NameError that it has shown
    exit_status: int | None = None  # of its shell commands
    has_offers = False
    is_replaying = False
    _folded = ""  # what stands for the frames that the traceback being shown has lost
    # What runs in the cell before its code, which then does not if that raises an error.
    prelude: Callable[[], None] | None = None
    before_import: Callable[[], None]
    after_import: Callable[[], None]
    find_cause: Callable[[BaseException], BaseException | None]
    cause: BaseException | None = None  # what the cell has shown in place of its error
    transformed: tuple[str, str] | None = None  # of the cell that is about to run

    @default("exiter")
    def _default_exiter(self) -> ZMQExitAutocall:
        return ZMQExitAutocall(self)

    def init_environment(self) -> None:
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)

    def init_virtualenv(self) -> None:
        """The worker already runs in the environment that the user chose."""

    def init_hooks(self) -> None:
        super().init_hooks()  # type: ignore[no-untyped-call, unused-ignore]
        self.set_hook("show_in_pager", page.as_hook(self._page), 99)

    def init_magics(self) -> None:
        super().init_magics()  # type: ignore[no-untyped-call, unused-ignore]
        self.register_magics(KernelMagics)
        self.magics_manager.register_alias("ed", "edit")

    def init_prefilter(self) -> None:
        super().init_prefilter()  # type: ignore[no-untyped-call, unused-ignore]
        manager: Any = self.input_transformer_manager
        transform, stock = manager.do_token_transforms, manager.token_transformers[:]

        def transform_if_needed(lines: list[str]) -> Any:
            plain = manager.token_transformers == stock and not any(
                map(_IPYTHON_SYNTAX.search, lines)
            )
            return lines if plain else transform(lines)

        manager.do_token_transforms = transform_if_needed

    def init_history(self) -> None:
        super().init_history()  # type: ignore[no-untyped-call, unused-ignore]
        history: Any = self.history_manager
        store = history.store_inputs

        def store_once(number: int, source: str, raw: str | None = None) -> None:
            """A cell is sent again to be replayed, and to go on after a `%redoubt`."""
            if not self.is_replaying and not any(history.input_hist_raw[number : number + 1]):
                store(number, source, raw)

        history.store_inputs = store_once

    def transform_cell(self, raw_cell: str) -> str:
        known, self.transformed = self.transformed, None
        if known and known[0] is raw_cell:
            return known[1]
        return str(super().transform_cell(raw_cell))  # type: ignore[no-untyped-call, unused-ignore]

    def should_run_async(self, raw_cell: str, **options: Any) -> bool:
        source = options.get("transformed_cell")
        if source is not None and "await" not in source and "async" not in source:
            return False
        return bool(super().should_run_async(raw_cell, **options))

    def pad_inputs(self, count: int) -> None:
        """So that the next input is In[count], also after cells that this process has not seen."""
        history: Any = self.history_manager
        for inputs in (history.input_hist_parsed, history.input_hist_raw):
            inputs.extend([""] * (count - len(inputs)))

    def put_input(self, count: int, source: str, code: str) -> None:
        """That of a cell which this process has not run. A fork's may have the count of another."""
        history: Any = self.history_manager
        self.pad_inputs(count)
        if count == len(history.input_hist_raw):
            history.store_inputs(count, source, code)
        else:
            history.input_hist_parsed[count] = source.rstrip("\n")
            history.input_hist_raw[count] = code.rstrip("\n")
            self.push({f"_i{count}": code.rstrip("\n")}, interactive=False)

    def _tee(self, channel: str) -> Any:
        return contextlib.nullcontext() if is_beside_cell() else OutputHistory(self, channel)

    def enable_gui(self, gui: str | None = None) -> None:
        if gui not in _GUIS_WITHOUT_WINDOWS:
            raise UsageError(
                f"{gui!r} needs a display, which the sandbox does not have; use 'inline'"
            )
        self.active_eventloop = gui

    def _add_payload(self, source: str, **fields: object) -> None:
        if isinstance(thread := threading.current_thread(), SubshellThread):
            thread.payloads += ({"source": source, **fields},)
        else:
            self.payload_manager.write_payload({"source": source, **fields})

    def _page(self, data: str | Json, start: int = 0, **ignored: object) -> None:
        bundle = data if isinstance(data, dict) else {"text/plain": data}
        self._add_payload("page", data=bundle, start=max(start, 0))

    def set_next_input(self, s: str, replace: bool = False) -> None:
        self._add_payload("set_next_input", text=s, replace=replace)

    def ask_exit(self) -> None:
        if parents.is_unattended():
            # It ends only the cell, and is no success: IPython's exit(1) has no status.
            raise SystemExit("exit() and quit() cannot end this kernel")
        self.exit_now = not self.keepkernel_on_exit
        self._add_payload("ask_exit", keepkernel=self.keepkernel_on_exit)

    def get_parent(self) -> Json:
        return parents.current()

    def set_parent(self, parent: Json) -> None:
        parents.pin(parent)

    parent_header = property(get_parent, set_parent)

    def set_thread_parent(self, parent: Json) -> Any:
        return parents.pin(parent)

    def reset_thread_parent(self, token: Any) -> None:
        parents.pinned.reset(token)

    async def run_code(self, *args: Any, **kwargs: Any) -> Any:
        if is_beside_cell():  # in a magic
            return await super().run_code(*args, **kwargs)  # type: ignore[no-untyped-call, unused-ignore]
        progress = self.progress
        is_top, is_import = progress.depth == 1, progress.is_importing
        if is_import:
            self.before_import()
        modules = audit.begin_statement() if is_top else 0
        try:
            failed = await super().run_code(*args, **kwargs)  # type: ignore[no-untyped-call, unused-ignore]
        finally:
            if is_top:
                audit.end_statement(progress.completed, is_import, modules)
        if is_import:
            self.after_import()
        channel.end_burst()
        self.progress.note_statement(bool(failed))
        return failed

    def _run_prelude(self, result: Any) -> bool:
        prelude, self.prelude = self.prelude, None
        try:
            if prelude:
                prelude()
        except Exception as error:
            result.error_in_exec = error
            if isinstance(error, UsageError):
                self.show_usage_error(error)
            else:
                self._showtraceback(type(error), error, errors.describe(error)["traceback"])
            return False
        return True

    async def run_ast_nodes(self, nodelist: list[Any], *args: Any, **kwargs: Any) -> Any:
        if is_beside_cell():
            return await super().run_ast_nodes(nodelist, *args, **kwargs)
        pid = os.getpid()
        # IPython swallows one that strikes in a hook before the cell.
        if not self.progress.depth and self.progress.undisturbed is not None:
            raise KeyboardInterrupt
        if not self._run_prelude(kwargs.get("result")):
            return True
        with self.progress.statements(nodelist) as wanted:
            failed = await super().run_ast_nodes(wanted, *args, **kwargs)
        if os.getpid() != pid:
            forks.end_child()
        return failed

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        error = (exc_tuple or sys.exc_info())[1]
        ends_cell = kwargs.get("running_compiled_code") or kwargs.get("exception_only")
        if ends_cell and channel.in_forked_child():
            forks.end_child(error)
        if isinstance(error, Suspension):
            return
        if error and ends_cell and (cause := self.find_cause(error)):
            error = self.cause = cause.with_traceback(errors.cut_after_cells(error.__traceback__))
            exc_tuple = type(error), error, error.__traceback__
        if isinstance(error, SystemExit) and parents.is_for_program():
            warnings.filterwarnings("ignore", "To exit: use", UserWarning, "IPython")
        errors.hide_own_frames(error)
        self._folded = errors.fold_library_frames(error) if parents.is_for_program() else ""
        with audit.unobserved():
            super().showtraceback(exc_tuple, *args, **kwargs)

    def _format_exception_for_storage(
        self, exception: BaseException, *args: Any, **kwargs: Any
    ) -> Json:
        """IPython 9's own formats the traceback a second time, and trips over a broken __str__."""
        return errors.describe(
            exception, self.shown_error["traceback"] if self.shown_error else None
        )

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        streams.flush()
        if self._folded:
            stb, self._folded = [*stb[:-1], self._folded, *stb[-1:]], ""
        if type(evalue) is NameError and type(evalue.name) is str:
            self.lacked = evalue.name
            query = encode_text(f"offer {evalue.name[:1000]}")
            if self.has_offers and (offer := calls.call(Call.QUERY, 0, query, b"{}").get("text")):
                stb = [*stb, offer]
        self.shown_error = errors.describe(evalue, stb) | {"ename": etype.__name__}
        self.result_failed |= self.displayhook.formatting
        publish("error", self.shown_error)
