"""The libraries that are known to be harmless. All others take the safe way."""

import sys

from . import kinds
from .bytecode import KEYWORD

# They change only by calls that are made for that effect, or in what process_state.py keeps.
_STATELESS_IN_PYTHON = {
    "abc", "argparse", "array", "ast", "asyncio", "base64", "binascii", "bisect", "builtins", "bz2",
    "cmath", "collections", "colorsys", "concurrent", "configparser", "contextlib", "contextvars",
    "copy", "csv", "ctypes", "dataclasses", "datetime", "decimal", "difflib", "dis", "email",
    "enum", "errno", "fcntl", "filecmp", "fnmatch", "fractions", "functools", "genericpath",
    "getpass", "codecs", "encodings",
    "glob", "graphlib", "gzip", "hashlib", "heapq", "hmac", "html", "http", "importlib", "inspect",
    "io", "ipaddress", "itertools", "json", "keyword", "logging", "lzma", "marshal", "math", "mmap",
    "multiprocessing", "numbers", "operator", "os", "pathlib", "pickle", "platform", "posix",
    "posixpath", "pprint", "queue", "random", "re", "reprlib", "secrets", "select", "selectors",
    "shelve", "shlex", "shutil", "signal", "socket", "socketserver", "sqlite3", "ssl", "stat",
    "statistics", "string", "struct", "subprocess", "sys", "tarfile", "tempfile", "textwrap",
    "threading", "_thread", "time", "timeit", "tokenize", "tomllib", "traceback", "types", "typing",
    "unicodedata", "unittest", "urllib", "uuid", "warnings", "weakref", "wsgiref", "xml", "zipfile",
    "zlib", "zoneinfo", "__future__", "doctest", "dbm", "pdb", "cProfile", "pstats", "wave",
}  # fmt: skip
# The same; and what they draw or read goes through generators that are kept, or through libc.
REPEATABLE = {
    "IPython", "PIL", "bs4", "cloudpickle", "comm", "dateutil", "filelock", "h5py", "httpx",
    "ipykernel", "ipywidgets", "joblib", "matplotlib", "mpl_toolkits", "networkx", "numpy",
    "openpyxl", "pandas", "pydantic", "pytz", "redoubt_worker", "requests", "rich", "scipy",
    "seaborn", "sklearn", "statsmodels", "sympy", "torch", "tqdm", "traitlets", "yaml",
}  # fmt: skip
# The order of their rows, or their draws, may differ each time.
STATELESS = _STATELESS_IN_PYTHON | REPEATABLE | {
    "catboost", "dask", "lightgbm", "plotly", "polars", "pyarrow", "xgboost",
}  # fmt: skip
# These have a generator in native code, which is tracked as the state of one of their modules. With
# that module, the words of the code that seeds it, and of the code that goes on from where it is.
NATIVE_GENERATORS = {
    "xgboost": (
        "xgboost.training",
        {"cv", "fit", "train"},
        {"boost", "update", KEYWORD + "xgb_model"},
    ),
}


def is_known(library: str) -> bool:
    return library in STATELESS or kinds.is_local(library) or library not in sys.modules
