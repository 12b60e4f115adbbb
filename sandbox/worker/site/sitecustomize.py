"""Fits Python to the sandbox: a writable layer of packages for pip, and renaming of folders.

Every Python in a sandbox imports this through PYTHONPATH. It may be any Python 3, and it pays for
each import here.
"""

import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

EXDEV = 18
LAYERS = "/var/lib/redoubt/packages"


def is_pip() -> bool:
    """Also what pip runs to fetch build tools or to call a setup.py: these install too."""
    arguments, words = getattr(sys, "argv", [""]), getattr(sys, "orig_argv", [])
    if arguments[0] == "-m" and words:
        module: str = words[-len(arguments)]
        return (module.partition("m")[2] if module.startswith("-") else module) == "pip"
    if arguments[0] == "-c" and words:
        return "<pip-setuptools-caller>" in words[-len(arguments)]
    return os.path.basename(arguments[0]).rstrip("0123456789.") in ("pip", "__pip-runner__.py")


def point_pip_at(layer: str, packages: str) -> None:
    """pip takes the layer for a venv, and so leaves alone what is installed outside it."""
    settings = os.path.join(layer, "pyvenv.cfg")
    if not os.path.exists(settings):
        with open(settings, "w") as file:
            file.write("include-system-site-packages = true\n")
    sys.prefix = sys.exec_prefix = layer
    # `--user` means the layer too, since the home folder does not outlast the session.
    site.USER_BASE = os.environ["PYTHONUSERBASE"] = layer
    site.USER_SITE, site.ENABLE_USER_SITE = packages, True
    for name in ("sysconfig", "distutils.sysconfig"):
        sys.modules.pop(name, None)


def prepare_finder(packages: str) -> None:
    """Python would remember a missing folder as such, and not see what pip puts there later."""
    try:
        own = sys.modules["_frozen_importlib_external"]
        finder = own.FileFinder(packages, *own._get_supported_file_loaders())
    except (KeyError, AttributeError):
        os.makedirs(packages, exist_ok=True)
    else:
        sys.path_importer_cache[packages] = finder


def add_layer() -> None:
    version = "python" + ".".join(map(str, sys.version_info[:2]))
    layer = LAYERS + os.path.realpath(sys.prefix)  # as in environment.c
    packages = os.path.join(layer, "lib", version, "site-packages")

    # After the standard library, and before the environment's packages so that upgrades count.
    installed = [site.USER_SITE, *site.getsitepackages()]
    first = next((i for i, path in enumerate(sys.path) if path in installed), len(sys.path))
    sys.path.insert(first, packages)
    if os.path.isdir(packages):
        site.addsitedir(packages)
    else:
        prepare_finder(packages)
    programs, search_path = os.path.join(layer, "bin"), os.environ.get("PATH", os.defpath)
    if programs not in search_path.split(":"):
        os.environ["PATH"] = programs + ":" + search_path
    if is_pip():
        os.makedirs(packages, exist_ok=True)
        point_pip_at(layer, packages)


class Renamer:
    """An overlay refuses to rename a folder that the real one has, so that is copied instead.

    It is no function, since pathlib of Python 3.10 would make a method of one.
    """

    def __init__(self, rename: "Callable[..., None]") -> None:
        self.__wrapped__, self.__name__, self.__doc__ = rename, rename.__name__, rename.__doc__

    __module__ = "os"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, src: str, dst: str, **options: object) -> None:
        try:
            self.__wrapped__(src, dst, **options)
        except OSError as error:
            if error.errno != EXDEV or options or not move_folder(src, dst):
                raise


def is_plain_in_overlay(folder: str, new_parent: str) -> bool:
    with open("/proc/self/mounts", "rb") as file:
        rows = [line.split() for line in file]
    kinds = {os.fsdecode(r[1].decode("unicode_escape").encode("latin-1")) + "/": r[2] for r in rows}
    holders = {
        max((point for point in kinds if (path + "/").startswith(point)), key=len, default="//")
        for path in (folder, new_parent)
    }
    holds_mount = any(point.startswith(folder + "/") for point in kinds)
    return [kinds[point] for point in holders] == [b"overlay"] and not holds_mount


def move_folder(source: str, target: str) -> bool:
    real = os.path.realpath(os.fsdecode(source))
    parent = os.path.dirname(os.path.realpath(os.fsdecode(target)))
    # A copy of a dot folder would lack the secrets that are hidden in it.
    if os.path.islink(source) or not os.path.isdir(real) or os.path.basename(real)[:1] == ".":
        return False
    if not is_plain_in_overlay(real, parent):
        return False
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory(dir=parent) as spare:
        copy = os.path.join(spare, "copy")
        shutil.copytree(real, copy, symlinks=True)
        os.rename(copy, target)
    shutil.rmtree(source)
    return True


def allow_renaming_folders() -> None:
    for name in ("rename", "replace"):
        renamer = Renamer(getattr(os, name))
        os.supports_dir_fd.add(renamer)
        setattr(os, name, renamer)


def give_way() -> None:
    """The environment may have a module of this name too."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


is_warm = os.environ.pop("REDOUBT_WARM", None)
if is_warm:
    import redoubt_errand
sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
try:
    if os.statvfs(sys.prefix).f_flag & os.ST_RDONLY:
        add_layer()
except OSError as error:
    sys.stderr.write("[redoubt] Packages from `pip install` are missing: " + str(error) + "\n")
allow_renaming_folders()
give_way()
if is_warm:
    redoubt_errand.note_packages()
