"""Requests of the shapes that VS Code's Jupyter extension sends, with code of the same effect."""

import json
import textwrap

from harness import PATIENCE

RESULT = "application/vnd.vscode.bg.execution.0.result"

WIDGETS_PROBE = """
try:
    import ipywidgets as _VSCODE_ipywidgets
    print("marker" + _VSCODE_ipywidgets.__version__)
    del _VSCODE_ipywidgets
except: pass
"""
# For the Interactive Window. Like the real one, it hides its own failures.
CELL_NAMING = """
import hashlib as _VSCODE_hashlib, os, types as _VSCODE_types
def __VSCODE_name(code, count):
    return f"<ipython-input-{count}-{_VSCODE_hashlib.sha1(code.encode()).hexdigest()[:12]}>"
def __VSCODE_wrap(method):
    def named(shell, code, **options):
        try:
            if options["store_history"]:
                os.environ["IPYKERNEL_CELL_NAME"] = __VSCODE_name(code, shell.execution_count)
            result = method(code, **options)
            os.environ.pop("IPYKERNEL_CELL_NAME", None)
            return result
        except: return method(code, **options)
    return _VSCODE_types.MethodType(named, method.__self__)
get_ipython().run_cell = __VSCODE_wrap(get_ipython().run_cell)
"""
VARIABLE_TYPES = """
def _VSCODE_getVariable(what, debugging, names):
    import json
    print(json.dumps({name: type(eval(name, globals())).__name__ for name in names}))
_VSCODE_rwho_ls = %who_ls
_VSCODE_getVariable("types", False, _VSCODE_rwho_ls)
del _VSCODE_getVariable, _VSCODE_rwho_ls
"""
_IN_BACKGROUND = """
def __jupyter_exec_background__():
    from threading import Thread
    from IPython.display import display
    shown = display({{"application/vnd.vscode.bg.execution.0": ""}}, raw=True, display_id=True)
    def work():
{body}
    Thread(target=lambda: shown.update({{"{result}": work()}}, raw=True), daemon=True).start()
__jupyter_exec_background__()
del __jupyter_exec_background__
"""


def run_hidden(kernel, code):
    return kernel.ok(code, store_history=False, silent=False, allow_stdin=True)


def greet(kernel, notebook, *more):
    """What follows each start and restart."""
    kernel.ask("kernel_info_request")
    run_hidden(kernel, WIDGETS_PROBE)
    path = f'__vsc_ipynb_file__ = "{notebook}"'
    run_hidden(kernel, "\n".join([*more, path, "%config Completer.use_jedi = False"]))
    return kernel


def ask_in_background(kernel, body):
    code = _IN_BACKGROUND.format(body=textwrap.indent(body, " " * 8), result=RESULT)
    request = kernel.submit(code, store_history=False, silent=False)
    assert kernel.await_reply(request)["content"]["status"] == "ok"
    data = {}
    while RESULT not in data:  # it knows the update by its display, whatever the parent
        data = kernel.client.get_iopub_msg(timeout=PATIENCE)["content"].get("data", {})
    return data[RESULT]


def complete(kernel, code):
    body = f"return get_ipython().kernel.do_complete({json.dumps(code)}, {len(code)})"
    return ask_in_background(kernel, body)["matches"]
