"""News as a notebook shows it, and the help of `%redoubt`."""

import pytest

from harness import SEGFAULT
from widgets import move

LAB = {"cellId": "a", "recordTiming": False}
VS_CODE = {"cellId": "vscode-notebook-cell:/a.ipynb#W0"}


@pytest.mark.parametrize("metadata", [LAB, VS_CODE])
def test_a_notebook_gets_a_headline_with_the_plain_text_folded_away(fresh, metadata):
    fresh.ok("n = 1")
    fresh.run(SEGFAULT)
    result = fresh.run("open('<b>$.py', 'w').close()", metadata)
    back, held = (each["data"] for each in result.of_type("display_data"))
    assert result.stderr == ""
    assert back["text/plain"].startswith("[redoubt] Restored ")
    assert back["text/html"].startswith("<details")
    assert "A change to &lt;b&gt;$.py waits for your review.</code></summary>" in held["text/html"]
    assert "<b>" not in held["text/html"]


def test_other_clients_get_text_and_a_warning_stays_one(fresh):
    result = fresh.run("open('a.py', 'w').close()", {"cellId": "a"})
    assert ("Held back" in result.stderr, result.of_type("display_data")) == (True, [])
    assert "--mount" in fresh.run("open('/srv/absent/a.csv')", LAB).stderr


def test_a_loss_is_in_the_headline(start):
    kernel = start("--checkpoints=off", "--save=off")
    kernel.ok("import os; token = os.urandom(8)")
    kernel.run(SEGFAULT)
    (news,) = kernel.run("token", LAB).of_type("display_data")
    assert "Could not bring back token.</code></summary>" in news["data"]["text/html"]


def test_the_magic_alone_lists_its_words_and_tab_completes_them(kernel):
    def complete(code):
        reply = kernel.ask("complete_request", code=code, cursor_pos=len(code)).content
        return [code[: reply["cursor_start"]] + each for each in reply["matches"]]

    words = [line.split()[1] for line in kernel.ok("%redoubt").stdout.splitlines()]
    assert complete("%redoubt ") == [f"%redoubt {word}" for word in words]
    assert complete("1\n%redoubt  un") == ["1\n%redoubt  undo"]
    assert complete("%redoubt changes a") == ["%redoubt changes apply"]
    assert complete("%redoubt restore --") == ["%redoubt restore --rerun"]


@pytest.mark.parametrize("moves", [[], [1], [1, 3, 4]])
def test_a_slider_works_again_after_its_callback_has_crashed(fresh, moves):
    comm = fresh.value(
        "import ctypes, ipywidgets\nseen, slider = [], ipywidgets.IntSlider()\n"
        "def note(change): change['new'] == 5 and ctypes.string_at(0); seen.append(change['new'])\n"
        "slider.observe(note, 'value'); slider.model_id"
    ).strip("'")
    for value in [*moves, 5, 2]:
        move(fresh, comm, value)
    result = fresh.run("seen, slider.value")
    is_undone = "widgets had changed just before are set back" in result.stderr
    assert result.value == f"({[2] if is_undone else [*moves, 2]}, 2)"
    assert comm in fresh.ask("comm_info_request").content["comms"]
