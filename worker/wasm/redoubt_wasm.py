"""Does in Pyodide what the command `python` does natively: runs the worker, or a run's code."""

import gc
import json
import os
import signal
import sys
from typing import Any

import redoubt_stubs
import redoubt_waiting

WORKER = os.path.dirname(os.path.dirname(os.path.normpath(__file__)))
INTERRUPTED = 128 + signal.SIGINT


def _load_launch() -> Any:
    sys.path.insert(0, f"{WORKER}/site")
    launch = __import__("redoubt_launch")
    del sys.path[0]
    return launch


def _add_search_path() -> None:
    """The first of PYTHONPATH is the site folder, which fits a native Python to the sandbox."""
    folders = os.environ["PYTHONPATH"].split(":")[1:]
    sys.path[:0] = map(os.path.abspath, folders)


def _keep_bytecode() -> None:
    """Compiling IPython is most of a start, which a restart is then spared."""
    sys.pycache_prefix, sys.dont_write_bytecode = "/var/lib/redoubt/cache/wasm", False


def _serve(arguments: list[str], is_warm: bool) -> int:
    signal.signal(signal.SIGINT, lambda number, frame: None)
    gc.disable()  # as the worker does, until its shell has started
    _keep_bytecode()
    _add_search_path()
    if is_warm:
        _load_launch().note_packages()
    sys.path.insert(0, WORKER)
    sys.argv = [WORKER, *arguments]
    redoubt_stubs.fit_worker()
    redoubt_stubs.fit_ipython()
    with open(f"{WORKER}/__main__.py", "rb") as file:
        code = compile(file.read(), file.name, "exec")
    exec(code, vars(sys.modules["__main__"]))
    return 0


def _run_once(arguments: list[str], is_warm: bool) -> int:
    launch = _load_launch()
    del sys.modules[launch.__name__]
    if is_warm:
        launch.note_packages()
        command = launch.take()[1]
        arguments = command[command.index("--") + 1 :]
    else:
        os.write(launch.RECORDS_FD, launch.EMPTY_READY)  # which starts the run's clock
    os.close(launch.REQUESTS_FD)
    os.close(launch.RECORDS_FD)
    _add_search_path()
    sys.path.insert(0, "")
    exec(launch.prepare({}, [sys.executable, *arguments]), vars(sys.modules["__main__"]))
    return 0


def _report(error: BaseException) -> int:
    """As Python does at its end. Returns the exit status."""
    if isinstance(error, SystemExit):
        if isinstance(error.code, int | None):
            return (error.code or 0) & 0xFF
        print(error.code, file=sys.stderr)
        return 1
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(WORKER):
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def main(text: str) -> int:
    """`text` has the options of python.mjs. Returns the exit status."""
    options = json.loads(text)
    sys.path[:] = [*filter(None, sys.path[1:]), *options["libraries"]]
    sys.excepthook = sys.__excepthook__
    del os.environ["PYTHONINSPECT"]
    os.environ["PYTHONPATH"] = options["search"]
    os.chdir(options["folder"])
    redoubt_waiting.install()
    redoubt_stubs.refuse_processes()
    redoubt_stubs.find_time_zones()
    run = _run_once if options["once"] else _serve
    try:
        return run(options["words"], bool(os.environ.pop("REDOUBT_WARM", None)))
    except BaseException as error:
        return _report(error)
