"""Code that is easily misread: with half a surrogate pair, or with an index into a result."""

import json

import pytest

from harness import doubts

pytestmark = pytest.mark.no_checkpoints


@pytest.fixture
def escaping(start):
    """Its client sends a lone surrogate as an escape, as a browser does."""
    kernel = start("--save=off")
    kernel.client.session.pack = lambda value: json.dumps(value, default=str).encode()
    return kernel


@pytest.mark.parametrize("code", ["'a\ud800'", "await __import__('asyncio').sleep(0, 'a\udc80')"])
def test_a_lone_surrogate_in_code_is_a_replacement_character(escaping, code):
    result = escaping.run(code)
    assert (result.value, result.text) == ("'a\ufffd'", "")


def test_a_cell_with_a_lone_surrogate_is_replayed_and_stays_in_the_history(escaping):
    escaping.ok("text = 'a\ud800'")
    escaping.crash()
    result = escaping.run("text")
    assert (result.value, doubts(result)) == ("'a\ufffd'", {})
    history = escaping.ask("history_request", hist_access_type="tail").content["history"]
    assert history[0][2] == "text = 'a\ufffd'"


@pytest.mark.parametrize("kind", ["complete_request", "inspect_request", "is_complete_request"])
def test_editing_aids_take_a_lone_surrogate(escaping, kind):
    assert escaping.ask(kind, code="'\ud800'; len", cursor_pos=8).status != "error"


def test_an_item_of_a_result_brings_that_result_back(fresh):
    for code in ("['a', 'b']", "2", "3", "4"):
        fresh.ok(code)
    fresh.crash()
    assert fresh.value("Out[1][0]") == "'a'"


def test_a_change_to_an_item_of_a_result_outlasts_a_crash(fresh):
    fresh.ok("['a', 'b']")
    fresh.ok("Out[1][0] = 'c'")
    fresh.crash()
    assert fresh.value("Out[1]") == "['c', 'b']"
