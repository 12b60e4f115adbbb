"""A warm Python's wait for its request; see sandbox/pool/warm.h. It may be any Python from 3.8.

It imports only what is built in or loaded at each start, so that it takes no module's name.
"""

import os
import sys

import redoubt_preload
from redoubt_preload import LIBRARY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping
    from types import CodeType, TracebackType
    from typing import Any

    from redoubt_inputs import Inputs

# As in common/protocol.h.
REQUESTS_FD, RECORDS_FD, ANSWERS_FD, FD_END = 3, 4, 5, 11
EMPTY_READY = b"".join(word.to_bytes(4, "little") for word in (0x54424452, 0, 16, 0, 0, 0))
OWN_FRAMES = 2
ENOEXEC = 8

SEARCHED: "dict[str, object]" = {}
INPUTS: "list[Inputs]" = []


def stamp(path: str) -> object:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def note_packages() -> None:
    """Call it once sys.path is as it starts."""
    SEARCHED.update({path: stamp(path) for path in sys.path if path != os.getcwd()})


def read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(REQUESTS_FD, size - len(data)) or os._exit(0)
    return data


def read_words() -> "list[str]":
    return os.fsdecode(read(int.from_bytes(read(4), "little"))).split("\0")[:-1]


def end_if_outdated() -> None:
    has_new_packages = any(stamp(path) != old for path, old in SEARCHED.items())
    if has_new_packages or any(inputs.have_changed() for inputs in INPUTS):
        os._exit(0)


def warm_up(variable: str) -> None:
    """Imports the modules that it names, if that can be observed; else they wait for the request.

    A template ends here, and its copies go on.
    """
    if inputs := sys.modules.pop("redoubt_inputs", None):
        INPUTS.append(inputs.Inputs(lambda: redoubt_preload.import_all(variable)))
    if template := sys.modules.pop("redoubt_template", None):
        template.dump()
        end_if_outdated()


def take_name(program: str) -> None:
    """If it is another name of this Python; see find_usual_name in sandbox/pool/warm.c."""
    own = sys.executable
    is_beside = program != own and os.path.dirname(program) == os.path.dirname(own)
    if is_beside and os.path.exists(program) and os.path.samefile(program, own):
        names = ("executable", "_base_executable")
        vars(sys).update({name: program for name in names if getattr(sys, name, None) == own})


def take(folder: str = "") -> "tuple[dict[str, str], list[str]]":
    """Returns the variables, which it has set, and the command. Code is to import from `folder`."""
    os.write(RECORDS_FD, EMPTY_READY)
    read(12)
    variables = dict(word.partition("=")[::2] for word in read_words())
    command = read_words()
    end_if_outdated()
    if folder and redoubt_preload.is_shadowed(folder):
        os._exit(0)
    os.write(RECORDS_FD, EMPTY_READY)
    os.environ.update(variables)
    take_name(command[0])
    return variables, command


def drop_library(environment: "MutableMapping[str, str]") -> bool:
    """Returns whether it was there, as it is for a template and its copies."""
    first, _, rest = environment.get("LD_PRELOAD", "").partition(":")
    if first == LIBRARY:
        del environment["LD_PRELOAD"]
        environment.update({"LD_PRELOAD": rest} if rest else {})
    return first == LIBRARY


def start_anew(variables: "dict[str, str]", command: "list[str]") -> None:
    """As init would have."""
    import signal

    with open("/proc/self/environ", "rb") as file:
        first = dict(word.partition("=")[::2] for word in os.fsdecode(file.read()).split("\0")[:-1])
    for name in ("REDOUBT_WARM", "REDOUBT_TEMPLATE", "REDOUBT_PRELOAD_NOW"):
        first.pop(name, None)
    drop_library(first)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    environment = {**first, **variables}
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        if error.errno == ENOEXEC:
            os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], environment)
        sys.stderr.write("cannot run " + command[0] + ": " + str(error.strerror) + "\n")
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def prepare(variables: "dict[str, str]", command: "list[str]") -> "CodeType | None":
    """Sets up what Python would have for that command. None if only a new one can run it."""
    python, first, *rest = [*command, ""][: max(len(command), 2)]
    if python != sys.executable or (first.startswith("-") and (first != "-c" or not rest)):
        return None
    if first == "-c":
        code = compile(rest[0], "<string>", "exec", dont_inherit=True)
        sys.argv = [first, *rest[1:]]
        if register := getattr(sys.modules.get("linecache"), "_register_code", None):
            register(code, rest[0], "<string>")
    else:
        with open(first, "rb") as file:
            code = compile(file.read(), first, "exec", dont_inherit=True)
        loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", first)
        vars(sys.modules["__main__"]).update(__file__=first, __cached__=None, __loader__=loader)
        sys.argv = [first, *rest]
        sys.path[0] = os.path.dirname(os.path.realpath(first))
    if variables.get("PYTHONPATH", "").endswith(":."):
        sys.path.insert(1, os.getcwd())
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = command
    return None if redoubt_preload.is_shadowed(sys.path[0] or os.getcwd()) else code


def hide_own_frames() -> None:
    hook = sys.excepthook

    def show(kind: "Any", error: BaseException, frames: "TracebackType | None") -> None:
        for _ in range(OWN_FRAMES):
            frames = frames and frames.tb_next
        sys.excepthook = hook
        hook(kind, error.with_traceback(frames), frames)

    sys.excepthook = show


def run() -> None:
    """For a one-shot run."""
    import gc

    has_library = drop_library(os.environ)
    warm_up("REDOUBT_PRELOAD_NOW")
    gc.freeze()  # or Python's end would go through all that its start has made
    variables, command = take()
    if has_library:
        os.dup2(ANSWERS_FD, 0)
    os.closerange(REQUESTS_FD, FD_END if has_library else ANSWERS_FD)
    try:
        code = prepare(variables, command)
    except Exception:  # a new Python meets it too, and says so in its own words
        code = None
    if not code:
        return start_anew(variables, command)
    redoubt_preload.import_all("REDOUBT_PRELOAD_NOW")
    try:
        exec(code, vars(sys.modules["__main__"]))
    except BaseException:
        hide_own_frames()
        raise
