"""Completion, inspection and history."""

import pytest


def test_completion_counts_code_points_and_gives_types(kernel):
    kernel.ok("def frobnicate(): pass")
    code = "'😀😀'; frobn + 1"
    content = kernel.ask("complete_request", code=code, cursor_pos=11).content
    assert (content["matches"], content["cursor_start"], content["cursor_end"]) == (
        ["frobnicate"],
        6,
        11,
    )
    assert [item["type"] for item in content["metadata"]["_jupyter_types_experimental"]] == [
        "function"
    ]


def test_inspection_gives_as_much_detail_as_is_asked_for(kernel):
    kernel.ok("def documented():\n    'The words.'\n    return 12345")

    def inspect(code, **options):
        return kernel.ask("inspect_request", code=code, cursor_pos=3, **options).content

    assert "The words." in inspect("documented")["data"]["text/plain"]
    assert "12345" not in inspect("documented")["data"]["text/plain"]
    assert "12345" in inspect("documented", detail_level=1)["data"]["text/plain"]
    assert (
        "The words." not in inspect("documented", omit_sections=["Docstring"])["data"]["text/plain"]
    )
    assert inspect("no_such_name")["found"] is False


def test_is_complete_gives_the_indent(kernel):
    assert kernel.ask("is_complete_request", code="if 1:").content == {
        "status": "incomplete",
        "indent": "    ",
    }


def test_history_leaves_hidden_code_out(fresh):
    fresh.ok("a = 1")
    fresh.ok("hidden = 1", store_history=False)
    fresh.ok("b = 2")

    def history(**query):
        lines = fresh.ask("history_request", raw=True, output=False, **query).content["history"]
        return [line[1:] for line in lines]

    assert history(hist_access_type="tail", n=5) == [[1, "a = 1"], [2, "b = 2"]]
    assert history(hist_access_type="range", session=0, start=2, stop=3) == [[2, "b = 2"]]
    assert history(hist_access_type="search", pattern="a*") == [[1, "a = 1"]]


@pytest.mark.parametrize(
    "kind", ["complete_request", "inspect_request", "is_complete_request", "history_request"]
)
def test_a_request_without_its_fields_gets_an_error(kernel, kind):
    assert kernel.ask(kind).status == "error"


def test_a_thread_can_complete_as_vs_code_does(kernel):
    kernel.ok("from concurrent.futures import ThreadPoolExecutor; zebra_count = 1")
    call = "ThreadPoolExecutor().submit(get_ipython().kernel.do_complete, 'zebra_c', 7)"
    assert kernel.value(f"{call}.result()['matches']") == "['zebra_count']"
