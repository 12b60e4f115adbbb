"""jupyter_kernel_test, on a kernel that `redoubt install` set up."""

import os
from unittest import mock

import jupyter_kernel_test
import pytest

from harness import redoubt


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory, python):
    prefix = tmp_path_factory.mktemp("prefix")
    env = {"JUPYTER_PATH": str(prefix / "share/jupyter"), "XDG_STATE_HOME": str(prefix / "state")}
    with mock.patch.dict(os.environ, env | {"JUPYTER_RUNTIME_DIR": str(prefix / "runtime")}):
        result = redoubt("install", "--prefix", prefix, "--python", python)
        assert result.returncode == 0, result.stderr
        yield


class TestSamples(jupyter_kernel_test.KernelTests):
    kernel_name = "redoubt"
    language_name = "python"
    file_extension = ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('oops', file=sys.stderr)"
    completion_samples = ({"text": "zi", "matches": {"zip"}},)
    complete_code_samples = ("1", "print('hello, world')", "def f(x):\n  return x * 2\n\n\n")
    incomplete_code_samples = ("print('''hello", "def f(x):\n  x * 2")
    invalid_code_samples = ("import = 7q",)
    code_page_something = "zip?"
    code_generate_error = "raise ValueError('oops')"
    code_execute_result = (
        {"code": "1 + 2 + 3", "result": "6"},
        {"code": "[n * n for n in range(4)]", "result": "[0, 1, 4, 9]"},
    )
    code_display_data = (
        {
            "code": "from IPython.display import HTML; display(HTML('<b>a</b>'))",
            "mime": "text/html",
        },
        {"code": "from IPython.display import Math; display(Math('x^2'))", "mime": "text/latex"},
    )
    code_history_pattern = "1 + 2*"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"


if hasattr(jupyter_kernel_test, "IopubWelcomeTests"):  # from version 0.5

    class TestWelcome(jupyter_kernel_test.IopubWelcomeTests):
        kernel_name = "redoubt"
        support_iopub_welcome = True
