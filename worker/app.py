"""Sets the interpreter up as IPython's own applications do, serves, and ends it."""

import asyncio
import atexit
import faulthandler
import gc
import importlib
import os
import signal
import sys
import threading
from typing import Any

from IPython.core.application import BaseIPythonApplication
from IPython.core.shellapp import InteractiveShellApp

from redoubt_protocol import Child

from .api import tools, values
from .ipython import commands, forks, ipykernel_shim, spawning, user_profile
from .ipython.compiler import CellCompiler
from .ipython.kernel import Kernel
from .ipython.shell import ZMQInteractiveShell
from .output import standalone_outputs, streams
from .output.prompts import Prompts
from .protocol import channel
from .runtime import nested_asyncio
from .runtime.importing import after_import
from .server import Server
from .tracking import libraries
from .values import sources

_DEBUGGER = "IPython.core.debugger"
_PRELOAD = "REDOUBT_PRELOAD"


class IPKernelApp(BaseIPythonApplication, InteractiveShellApp):
    """It has ipykernel's name so that options like --IPKernelApp.exec_lines apply."""

    name = "ipython-kernel"

    def init_crash_handler(self) -> None:
        """The kernel reports crashes."""

    def parse_command_line(self, argv: list[str] | None = None) -> None:
        if argv:  # building the parser takes some milliseconds
            super().parse_command_line(argv)

    def start_shell(self, prompts: Prompts) -> Any:
        is_default = not self.config.HistoryManager
        # No database file means no thread that writes it, and no second entries from a replay.
        self.config.HistoryManager.setdefault("hist_file", ":memory:")
        # A subshell reads it from another thread.
        self.config.HistoryManager.setdefault("connection_options", {"check_same_thread": False})
        # A database seeds SQLite's generator, which a template's copies would then share.
        self._owes_history = "redoubt_template" in sys.modules and is_default
        if self._owes_history:
            self.config.HistoryManager.enabled = False
        # tqdm, and much code that is passed around, tell a notebook by this section.
        self.config.IPKernelApp.setdefault("name", self.name)
        shell: Any = ZMQInteractiveShell.instance(
            parent=self, profile_dir=self.profile_dir, compiler_class=CellCompiler
        )
        self.kernel = shell.kernel = Kernel(shell, prompts)
        shell.configurables.append(self)
        self.shell = shell
        while self.default_extensions:
            shell.extension_manager.load_extension(self.default_extensions.pop(0))
        gc.freeze()
        gc.unfreeze()  # which leaves all so far in the oldest generation
        gc.enable()
        if launch := sys.modules.pop("redoubt_launch", None):
            launch.warm_up(_PRELOAD)
            self.open_history()
            _prepare_first_cell(shell)
            launch.take(os.getcwd())
        if preload := sys.modules.pop("redoubt_preload", None):
            preload.import_all(_PRELOAD)
            libraries.seeded.update(preload.PACKAGES)  # their import went unobserved
            sources.note_imports()
        tools.install()
        values.install()
        commands.install(shell)
        if session := os.environ.get("JPY_SESSION_NAME"):
            shell.user_ns["__session__"] = session
        # Only now, or the shell's own imports would list the working folder, however large.
        self.init_path()
        self.init_gui_pylab()
        self.init_extensions()
        user_profile.run_startup_files(self)
        self.init_code()
        return shell

    def open_history(self) -> None:
        if self._owes_history:
            del self.config.HistoryManager["enabled"]
            history = self.kernel.shell.history_manager
            history.enabled = True
            history.init_db()
            history.new_session()


def _use_ipythons_debugger() -> None:
    """Either module may be imported first, and IPython's imports pdb half way through."""
    debugger = importlib.import_module(_DEBUGGER)
    if hasattr(debugger, "set_trace"):
        vars(debugger).update(Pdb=debugger.InterruptiblePdb)
        vars(sys.modules["pdb"]).update(Pdb=debugger.Pdb, set_trace=debugger.set_trace)


def _prepare_first_cell(shell: Any) -> None:
    """Where nobody waits: what IPython puts off until then."""
    for name in ("IPython.core.logger", "bdb", "sqlite3"):
        importlib.import_module(name)
    shell.transform_cell("pass")
    shell.display_formatter.format(0)
    sources.note_imports()


def _finish() -> None:
    """Python would wait for a cell's threads before it ran exit handlers and flushed files."""
    main_thread = threading.main_thread()
    if any(not thread.daemon and thread is not main_thread for thread in threading.enumerate()):
        atexit._run_exitfuncs()
        gc.collect()
        os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, lambda number, frame: None)
    signal.signal(signal.SIGURG, lambda number, frame: None)  # FRAME_NUDGE in common/protocol.h
    channel.keep_from_programs()
    faulthandler.enable(Child.CRASH)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    nested_asyncio.allow_asyncio_run(loop)
    forks.guard(loop)
    ipykernel_shim.install(IPKernelApp)
    after_import("multiprocessing.reduction", spawning.install)
    for name in ("pdb", _DEBUGGER):
        after_import(name, _use_ipythons_debugger)
    if os.environ.pop("REDOUBT_ISOLATED_OUTPUT", None):
        standalone_outputs.install()
    streams.install()
    prompts = Prompts()
    prompts.install()

    app = IPKernelApp.instance()
    app.initialize(sys.argv[1:])
    user_profile.load(app)
    del sys.argv[1:]
    server = Server(app.start_shell(prompts), loop, prompts)
    if template := sys.modules.pop("redoubt_template", None):
        _prepare_first_cell(app.shell)
        channel.end_burst()
        template.dump()
        app.open_history()
    server.run()
    _finish()
