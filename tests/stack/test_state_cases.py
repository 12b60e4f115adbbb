"""Short sessions on real libraries, with a death or an undo: each ends right, or is refused."""

import pytest

from state_cases import WAYS, load_cases, run_case, run_case_on_ipykernel

CASES = load_cases("state.toml")
MORE_CASES = load_cases("more_state.toml")
ALL_CASES = CASES | MORE_CASES
# Where no checkpoint takes over. The other cases of state.toml are right in every way.
MAY_BE_REFUSED = {
    "duckdb-update-is-applied-once",
    "sqlite-in-wal-mode",
    "hdf5-increment-is-applied-once",
    "the-fatal-cell-rewrote-an-open-database",
    "temporary-files-are-still-there",
    "a-finished-process",
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ALL_CASES)
def test_a_session_ends_right_or_is_refused(start, base, name, way):
    refusal = run_case(start, base, ALL_CASES[name], WAYS[way])
    if refusal:
        print(f"Refused: {refusal}")
        assert WAYS[way].may_refuse, refusal
        assert name in MAY_BE_REFUSED or name in MORE_CASES, refusal


def test_at_most_a_fifth_of_the_runs_may_be_refused():
    assert CASES.keys() >= MAY_BE_REFUSED
    assert CASES.keys().isdisjoint(MORE_CASES)
    allowed = len(MAY_BE_REFUSED) * sum(way.may_refuse for way in WAYS.values())
    assert 5 * allowed <= len(CASES) * len(WAYS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ALL_CASES)
def test_the_expected_values_are_those_of_ipykernel(start, base, name):
    run_case_on_ipykernel(start, base, ALL_CASES[name])
