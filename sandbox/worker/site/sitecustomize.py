"""Gives the read-only Python environment a writable layer of packages, and points pip at it.

Every Python in a sandbox imports this through PYTHONPATH. It may be any Python 3, and it pays for
each import here.
"""

import os
import site
import sys

LAYERS = "/var/lib/redoubt/packages"


def is_pip() -> bool:
    words = getattr(sys, "orig_argv", [])
    if "-m" in words:
        return words[words.index("-m") + 1 :][:1] == ["pip"]
    program = os.path.basename(getattr(sys, "argv", [""])[0])
    return "-mpip" in words or program.rstrip("0123456789.") == "pip"


def add_layer() -> None:
    version = "python" + ".".join(map(str, sys.version_info[:2]))
    layer = os.path.join(LAYERS, version + sys.prefix.replace("/", "-")[-200:])
    packages = os.path.join(layer, "lib", version, "site-packages")
    os.makedirs(packages, exist_ok=True)

    # After the standard library, and before the environment's packages so that upgrades count.
    first = next(
        (i for i, path in enumerate(sys.path) if path.endswith("-packages")), len(sys.path)
    )
    sys.path.insert(first, packages)
    site.addsitedir(packages)
    programs, search_path = os.path.join(layer, "bin"), os.environ.get("PATH", os.defpath)
    if programs not in search_path.split(":"):
        os.environ["PATH"] = programs + ":" + search_path

    if is_pip():
        # pip then takes the layer for a venv, and leaves alone what is installed outside it.
        with open(os.path.join(layer, "pyvenv.cfg"), "w") as file:
            file.write("include-system-site-packages = true\n")
        sys.prefix = sys.exec_prefix = layer
        for name in ("sysconfig", "distutils.sysconfig"):
            sys.modules.pop(name, None)


def give_way() -> None:
    """The environment may have a module of this name too."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
try:
    if os.statvfs(sys.prefix).f_flag & os.ST_RDONLY:
        add_layer()
except OSError as error:
    sys.stderr.write("[redoubt] Packages from `pip install` are missing: " + str(error) + "\n")
give_way()
