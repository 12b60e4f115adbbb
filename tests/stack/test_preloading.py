"""Real libraries in a template."""

import pytest
from api_sessions import enter_own_folder

import redoubt

DRAWS = {
    "pandas": ("pandas.Series(range(10**6)).sample(3).tolist()", True),
    "polars": ("polars.Series(range(10**6)).sample(3).to_list()", True),
    "pyarrow.compute": ("pyarrow.compute.random(2).to_pylist()", True),
    "sklearn.utils": ("sklearn.utils.shuffle(list(range(20)))", True),
    "matplotlib.pyplot": ("matplotlib.pyplot.np.random.rand()", True),
    "torch": ("torch.rand(2).tolist()", True),
    "duckdb": ("duckdb.sql('select random(), uuid()').fetchall()", False),
}


@pytest.mark.parametrize("module", DRAWS)
def test_each_snippet_draws_its_own(module, base, monkeypatch):
    enter_own_folder(base, monkeypatch)
    draw, is_copy = DRAWS[module]
    code = f"import {module}; print('redoubt/dump' in open('/proc/self/maps').read()); {draw}"
    first, second = redoubt.Session.map(
        [code] * 2, parallel=1, preload=[module], folder=base / "work", progress=False
    )
    assert (first.error, first.stdout) == (None, f"{is_copy}\n")
    assert first.value != second.value
