"""What names in code give away. Each table errs towards restoring, or saving, more."""

import re
import sys

IDENTIFIER = re.compile(r"[^\W\d]\w*")

# Builtins that reach any name. `vars` and `dir` do only without an argument.
SEES_ALL = frozenset({"globals", "locals", "eval", "exec", "get_ipython", "breakpoint"})
# The same for attributes and imports.
REACHES_ALL = frozenset(
    {"__main__", "_getframe", "currentframe", "user_ns", "f_globals", "__globals__", "set_trace"}
    | {
        "last_value",
        "last_traceback",
        "last_exc",
        "pm",
        "get_type_hints",
        "post_mortem",
        "doctest",
        "unittest",
        "ipytest",
        "cProfile",
        "read_pickle",
    }
)
UNPICKLERS = frozenset({"pickle", "cloudpickle", "dill", "joblib", "torch", "shelve"})
# These look up names that stand in a string.
EVALUATORS = frozenset({"query", "eval", "evaluate", "sql", "sqldf", "execute"})
# What these start runs on, so a later restoring would disturb it.
STARTERS = frozenset(
    {"Thread", "Timer", "Popen", "Process", "Pool", "create_task", "ensure_future", "submit"}
    | {"call_later", "run_in_executor", "start_new_thread", "observe", "on_click", "interact"}
)

# Calls that look at files without an audit event.
PROBES = frozenset(
    {"exists", "isfile", "isdir", "is_file", "is_dir", "stat", "getsize", "getmtime", "getctime"}
    | {"lexists", "islink", "is_symlink", "lstat", "access", "readlink", "samefile"}
    | {"read_parquet", "read_feather", "scan_csv", "open_dataset", "memmap", "imread"}
)
# Calls whose result a replay cannot get again.
UNREPEATABLE = PROBES | frozenset(
    {"time_ns", "perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns", "process_time"}
    | {"time", "now", "today", "utcnow", "urandom", "uuid1", "uuid4", "getpid", "id", "hash"}
    | {"token_hex", "token_bytes", "token_urlsafe", "randbelow", "SystemRandom", "mktemp"}
)
# The same, unless they are given a seed.
NEEDS_SEED = frozenset({"default_rng", "RandomState", "Random", "seed", "SeedSequence"})
# Their generators are not followed.
RANDOM_PACKAGES = frozenset({"torch", "tensorflow", "keras", "polars", "faker", "secrets"})
DRAWS = re.compile(r"rand|sample|shuffle|choice|permut|normal|uniform|split|fit|rvs")

# Calls that change a library's settings.
CONFIGURES = re.compile(
    r"(set(?![xy]?ticks|attr|diff|xor|p$)|manual_seed|use$|register|config|basicConfig|dictConfig"
    r"|enable|disable|init|install|patch|addHandler|removeHandler|addFilter|addfont|add_?type"
    r"|addLevelName|output_notebook|ion$|ioff$|switch_backend|reload|field_size_limit|signal$|umask"
    r"|tzset)"
)
CONFIGURES_IN_FUNCTION = frozenset(
    {"manual_seed", "set_seed", "basicConfig", "setlocale", "set_default_dtype", "setLevel"}
    | {"set_config", "tzset", "addHandler", "register_dataframe_accessor"}
)
FILLS = frozenset({"append", "extend", "insert", "update", "add", "remove", "pop", "clear"})
# What hidden.py follows needs no replay.
FOLLOWED = frozenset(
    {"environ", "path", "rcParams", "options", "set_option", "set_printoptions", "seterr"}
    | {"setrecursionlimit", "setstate", "set_state", "setcontext", "getcontext", "style"}
)
# In any other package, a call whose result is dropped is taken to configure it.
FAMILIAR = sys.stdlib_module_names | {
    *("numpy", "pandas", "scipy", "sklearn", "matplotlib", "seaborn", "IPython", "joblib"),
    *("requests", "tqdm", "rich", "networkx", "sympy", "PIL", "ipywidgets", "torch"),
}

CODE_MAGICS = frozenset({"time", "timeit", "capture", "prun"})
LISTING_MAGICS = frozenset({"who", "whos", "who_ls", "psearch"})
HELP_MAGICS = frozenset({"pinfo", "pinfo2", "pdoc", "pdef", "psource", "pfile"})
SETTING_MAGICS = frozenset(
    {"matplotlib", "config", "load_ext", "reload_ext", "unload_ext", "precision", "xmode", "pylab"}
    | {"autoreload", "aimport", "alias", "alias_magic", "unalias", "automagic", "autocall", "pdb"}
    | {"autoawait", "colors", "pprint", "doctest_mode", "gui"}
)
# They touch names only through {name}, $name and their options.
PLAIN_MAGICS = frozenset(
    {"env", "set_env", "cd", "pwd", "pushd", "popd", "dirs", "pip", "conda", "ls", "cat", "cp"}
    | {"mv", "rm", "mkdir", "rmdir", "writefile", "file", "bash", "sh", "script", "python", "perl"}
    | {"python3", "ruby", "html", "HTML", "markdown", "latex", "javascript", "js", "svg", "SVG"}
    | {"lsmagic", "magic", "quickref", "history", "hist", "clear", "less", "more", "man", "pycat"}
    | {"redoubt", "sx", "system", "connect_info", "autosave", "load"}
)
