"""Without a checkpoint, the settings that libraries keep in native code come back too."""

import pytest

pytestmark = pytest.mark.no_checkpoints


def run_and_crash(kernel, cells):
    kernel.ok_all(cells).crash()


@pytest.mark.parametrize(
    "cells, use",
    [
        (
            ["import h5py; c = h5py.get_config()", "c.track_order = True", "del c"],
            "h5py.get_config().track_order",
        ),
        (
            [
                "import torch",
                "m = torch.autocast('cpu'); m.__enter__()",
                "torch.device('meta').__enter__()",
                "torch.library.define('me::f', '(Tensor x) -> Tensor')",
            ],
            "torch.is_autocast_enabled('cpu') and torch.ones(1).is_meta and bool(torch.ops.me.f)",
        ),
        (
            ["import polars as pl; c = pl.Config()", "c.set_float_precision(1); del c"],
            "'1.23' not in str(pl.Series([1.2345]))",
        ),
        (
            ["import torch", "torch.use_deterministic_algorithms(True, warn_only=True)"],
            "torch.is_deterministic_algorithms_warn_only_enabled()",
        ),
        (["import dask", "c = dask.config.set(a=1)"], "dask.config.get('a') == 1"),
        (
            ["import sympy; x = sympy.Symbol('x')", "e = sympy.evaluate(False); e.__enter__()"],
            "(x + x).is_Add",
        ),
    ],
)
def test_a_setting_counts_whatever_has_set_it(start, cells, use):
    run_and_crash(kernel := start(), cells)
    assert kernel.value(use) == "True"


@pytest.mark.parametrize(
    "cells",
    [
        ["t = pio.templates['plotly']", "t.layout.width = 33"],
        ["def f(n): t = pio.templates[n]; t.layout.width = 33", "f('plotly')"],
    ],
)
def test_an_item_of_a_librarys_is_never_taken_for_a_copy(start, cells):
    run_and_crash(kernel := start(), ["import plotly.io as pio", *cells])
    assert kernel.run("pio.templates['plotly'].layout.width").ename == "StateLost"
    kernel.ok("%redoubt restore --rerun plotly")
    assert kernel.value("pio.templates['plotly'].layout.width") == "33"


def test_what_torch_sets_up_for_a_first_training_does_not_lose_it(start):
    training = """
class Trainer:
    def fit(self):
        self.step, model = os.urandom(1), torch.nn.Linear(1, 1)
        optimizer = torch.optim.SGD(model.parameters())
        model(torch.ones(1)).backward()
        optimizer.step()
        logging.info(vars(self))
Trainer().fit()"""
    run_and_crash(kernel := start(), ["import logging, os, torch", training])
    assert kernel.value("int(torch.ones(1)), logging.INFO") == "(1, 20)"


@pytest.mark.parametrize(
    "setup",
    [
        "def seed(n):\n np.random.seed(n); torch.manual_seed(n)\n"
        " torch.backends.cudnn.benchmark = True\nseed(1)",
        "torch.manual_seed(1); torch.backends.cudnn.benchmark = True; started = time.time()",
    ],
)
def test_the_usual_seeding_does_not_lose_torch(start, setup):
    run_and_crash(kernel := start(), ["import time, numpy as np, torch", setup, "torch.rand(2)"])
    drawn = "torch.rand(3, generator=torch.Generator().manual_seed(1))[2] == torch.rand(1)"
    assert kernel.value(f"bool({drawn}), torch.backends.cudnn.benchmark") == "(True, True)"


def test_the_draw_that_loads_numpys_generator_is_repeatable(start):
    kernel = start("--checkpoints=off", "--save=off")
    kernel.ok("import numpy as np")
    first = kernel.value("rows = iter(np.random.rand(2).tolist()); next(rows)")
    kernel.crash()
    assert kernel.value("rows.__reduce__()[1][0][0]") == first


def test_each_librarys_settings_can_be_read(fresh):
    code = """
import importlib, torch
from redoubt_worker.libraries import settings
libraries = {name.split(".")[0].lstrip("_") for name in settings._READERS}
list(map(importlib.import_module, [*libraries, *settings._READERS]))
found = settings.read(libraries)
unread = [name for name in settings._READERS if found[name] is settings.MISSING]
unread + [name for name in settings._OF_TORCH if not hasattr(torch._C, name)]"""
    assert fresh.value(code) == "[]"


def test_xgboost_goes_on_training_only_from_the_draws_that_it_had(start):
    fit = "xgb.train({'nthread': 1, 'subsample': 0.5}, data, 2"
    setup = "import numpy as np, xgboost as xgb; x = np.arange(40.0).reshape(-1, 1)"
    data = "data = xgb.DMatrix(x, x % 3)"
    run_and_crash(kernel := start(), [setup, f"{data}; model = {fit}); del data"])
    assert kernel.run(f"{data}; {fit}, xgb_model=model)").ename == "StateLost"
    assert kernel.value(f"{data}; {fit}).num_boosted_rounds()") == "2"
