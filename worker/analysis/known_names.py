"""What names in code give away. Each table errs towards restoring, or saving, more."""

import re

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

# What these give cannot be had again, and nothing shows that they have been called.
UNREPEATABLE = frozenset(
    {"perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns", "process_time", "thread_time"}
    | {"default_timer", "timeit", "getpid", "get_ident", "id", "hash"}
)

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
    | {"redoubt", "sx", "system", "connect_info", "autosave", "load", "shell"}
)
# What IPython offers of its history.
HISTORY_NAME = re.compile(r"In|Out|___?|_[io]h|_i?\d+|_i{1,3}")
HISTORY_MAGICS = frozenset(
    {"hist", "history", "rerun", "recall", "rep", "macro", "save", "notebook", "tb"}
)
USE_TEXT_AS_NAMES = SEES_ALL | REACHES_ALL | EVALUATORS | {"getattr", "vars"}
