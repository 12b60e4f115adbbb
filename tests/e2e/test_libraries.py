"""Libraries must take Redoubt for a notebook, with ipykernel installed and without."""

import base64

import pytest


@pytest.mark.parametrize("setup", ["", "%matplotlib inline\n"])
def test_plots_appear_inline(fresh, setup):
    result = fresh.ok(setup + "import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    (figure,) = result.of_type("display_data")
    assert base64.b64decode(figure["data"]["image/png"]).startswith(b"\x89PNG")


def test_a_window_toolkit_is_refused_with_the_reason(kernel):
    assert "needs a display" in kernel.run("%gui tk").stderr


def test_pandas_rich_and_tqdm_render_for_a_notebook(kernel):
    assert kernel.value("import pandas; pandas.get_option('display.max_columns')") == "20"
    assert (
        "text/html" in kernel.ok("import rich; rich.print('a')").of_type("display_data")[0]["data"]
    )
    assert (
        kernel.value("import tqdm.auto; tqdm.auto.tqdm.__mro__[1].__module__") == "'tqdm.notebook'"
    )


def test_the_usual_tests_for_a_notebook_pass(kernel):
    kernel.ok("import sys; shell = get_ipython()")
    assert kernel.value("type(shell)") == "ipykernel.zmqshell.ZMQInteractiveShell"
    assert (
        kernel.value("'IPKernelApp' in shell.config, 'ipykernel' in sys.modules") == "(True, True)"
    )
    kernel.ok(
        "from ipykernel.zmqshell import ZMQInteractiveShell; "
        "assert isinstance(shell, ZMQInteractiveShell)"
    )
    assert kernel.ok("from ipykernel.comm import Comm; Comm('target');").of_type("comm_open")


def test_a_real_ipykernel_stays_usable_and_does_not_take_the_widgets(fresh, has_ipykernel):
    result = fresh.run(
        "import ipykernel.kernelapp; ipykernel.get_connection_file, ipykernel.__version__"
    )
    assert result.ename == (None if has_ipykernel else "ModuleNotFoundError")
    assert fresh.ok("import ipywidgets; ipywidgets.Button();").of_type("comm_open")


def test_autoreload_and_store_work(fresh):
    fresh.ok("%load_ext autoreload\n%autoreload 2\nkept = 5\n%store kept\ndel kept\n%store -r kept")
    assert fresh.value("kept") == "5"
