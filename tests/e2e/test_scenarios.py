"""tests/data/recovery.json: model-written sessions, each with the value that ipykernel gives."""

import json

import pytest

from harness import ROOT

SCENARIOS = json.loads((ROOT / "tests/data/recovery.json").read_text())
# A cell that calls globals() is taken to read every name.
REPLAYED_ANYWAY = {"globals-dict-access": [1]}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=[each["name"] for each in SCENARIOS])
@pytest.mark.slow
def test_the_right_value_comes_back_by_the_cells_that_it_needs(start, scenario):
    kernel = start("--checkpoints=off")
    failed = [index for index, code in enumerate(scenario["cells"]) if kernel.run(code).ename]
    assert failed == scenario["raises"]
    kernel.crash()
    result = kernel.run(scenario["probe"])
    assert result.value == scenario["expect"]
    assert (result.details["lost"], result.details["changed"]) == ([], [])
    needless = [
        index for index in scenario["not_needed"] if index + 1 in result.details["replayed"]
    ]
    assert needless == REPLAYED_ANYWAY.get(scenario["name"], [])


@pytest.mark.parametrize("scenario", SCENARIOS, ids=[each["name"] for each in SCENARIOS])
@pytest.mark.slow
def test_the_right_value_comes_back_with_checkpoints_too(fresh, scenario):
    failed = [index for index, code in enumerate(scenario["cells"]) if fresh.run(code).ename]
    assert failed == scenario["raises"]
    fresh.crash()
    result = fresh.run(scenario["probe"])
    assert result.value == scenario["expect"]
    assert (result.details["lost"], result.details["changed"]) == ([], [])
