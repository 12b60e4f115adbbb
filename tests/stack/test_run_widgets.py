"""`redoubt run` with ipywidgets 7 or later, whose state a notebook can hold."""

from runs import Folder

WIDGET_STATE = "application/vnd.jupyter.widget-state+json"


def test_widgets_are_saved_with_what_they_capture(base):
    run = (
        Folder(base)
        .write(
            "import ipywidgets as w\n"
            "out = w.Output(); slider = w.IntSlider(); w.Image(value=b'abcd'); 0",
            "with out:\n"
            "    print('gone'); out.clear_output(); print('in'); print('side')\nprint('out')",
            "slider.value = 7; print(out.outputs[0]['text'], end='')",
        )
        .run()
    )
    assert run.shown == ["0", "out\n", "in\nside\n"]
    models = {m.model_name: m for m in run.notebook.metadata.widgets[WIDGET_STATE].state.values()}
    assert models["IntSliderModel"].state.value == 7
    assert [output.text for output in models["OutputModel"].state.outputs] == ["in\nside\n"]
    assert models["ImageModel"].buffers == [
        {"data": "YWJjZA==", "encoding": "base64", "path": ["value"]}
    ]


def test_after_a_repair_widgets_are_made_anew(base):
    folder = Folder(base)
    folder.write("import ipywidgets; s = ipywidgets.IntSlider(1)", "s.value += 1; 1 / 0")
    run = folder.run(folder.script({1: "s.value"}))
    assert (run.shown[1], "widgets" in run.repairs[0]["restart"]) == ("1", True)
    assert run.text.count('"model_name": "IntSliderModel"') == 1
