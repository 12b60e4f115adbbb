"""Fits Python to the sandbox: a writable layer of packages for pip.

Every Python in a sandbox imports this through PYTHONPATH. It may be any Python 3, and it pays for
each import here.
"""

import os
import site
import sys

LAYERS = "/var/lib/redoubt/packages"
BYTECODE = "/var/lib/redoubt/cache/bytecode"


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
    # `--user` means the layer too, since the home folder need not outlast the session.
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


def keep_bytecode() -> None:
    """uv compiles nothing and the environment is read-only, so each start would compile anew."""
    folders = [os.path.join(folder, "IPython") for folder in site.getsitepackages()]
    lacks_it = any(os.path.isdir(f) and not os.path.isdir(f + "/__pycache__") for f in folders)
    if not lacks_it and "_virtualenv" not in sys.modules:
        return
    loaders = vars(sys.modules["_frozen_importlib_external"])
    find_beside, prefixes = loaders["cache_from_source"], (sys.prefix + "/", sys.base_prefix + "/")

    def cache_from_source(path: str, *arguments: object, **options: object) -> str:
        beside: str = find_beside(path, *arguments, **options)
        return BYTECODE + beside if beside.startswith(prefixes) and not exists(beside) else beside

    exists = os.path.exists  # cells may patch the module
    loaders["cache_from_source"] = cache_from_source


def give_way() -> None:
    """The environment may have a module of this name too."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


is_warm = os.environ.pop("REDOUBT_WARM", None)
preloads_now = "REDOUBT_PRELOAD_NOW" in os.environ
preloads = preloads_now or "REDOUBT_PRELOAD" in os.environ
if is_warm or preloads:
    import redoubt_preload
if is_warm:
    import redoubt_launch
if is_warm and preloads and os.environ.get("LD_PRELOAD", "").startswith(redoubt_preload.LIBRARY):
    __import__("redoubt_inputs")
if "REDOUBT_TEMPLATE" in os.environ:
    __import__("redoubt_template")
sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
try:
    if os.statvfs(sys.prefix).f_flag & os.ST_RDONLY:
        add_layer()
        keep_bytecode()
except OSError as error:
    sys.stderr.write("[redoubt] Packages from `pip install` are missing: " + str(error) + "\n")
give_way()
if is_warm:
    redoubt_launch.note_packages()
elif preloads_now:
    redoubt_preload.import_all("REDOUBT_PRELOAD_NOW")
