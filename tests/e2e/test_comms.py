"""Comms, and the widgets that rest on them."""

import pytest

from widgets import move, open_comms, send

ECHO = """
def accept(comm, message):
    def echo(message):
        print('got', message['content']['data'])
        comm.send(message['content']['data'], message['metadata'], message['buffers'])
    comm.on_msg(echo)
    comm.on_close(lambda message: print('closed'))
get_ipython().kernel.comm_manager.register_target('echo', accept)
"""


def test_a_comm_carries_data_metadata_and_buffers_both_ways(kernel):
    kernel.ok(ECHO)
    send(kernel, "comm_open", "c1", target_name="echo")
    assert open_comms(kernel, target_name="echo") == {"c1": {"target_name": "echo"}}
    assert open_comms(kernel, target_name="other") == {}
    buffers = [b"\0\xff" * 100000, b""]
    result = send(kernel, "comm_msg", "c1", {"n": 1}, {"version": "2"}, buffers)
    assert result.stdout == "got {'n': 1}\n"
    assert result.types[-2:] == ["comm_msg", "status"]
    echoed = result.messages[-2]
    assert (echoed["content"]["data"], echoed["metadata"]) == ({"n": 1}, {"version": "2"})
    assert [bytes(buffer) for buffer in echoed["buffers"]] == buffers
    assert send(kernel, "comm_close", "c1").stdout == "closed\n"
    assert open_comms(kernel, target_name="echo") == {}


def test_an_unknown_target_is_answered_with_a_close(kernel):
    assert (
        send(kernel, "comm_open", "c2", target_name="nobody").of_type("comm_close")[0]["comm_id"]
        == "c2"
    )
    assert "c2" not in open_comms(kernel)
    assert send(kernel, "comm_msg", "c2").types == ["status", "status"]


def test_a_slider_follows_the_client_and_the_client_follows_it(kernel):
    slider = kernel.value(
        "import ipywidgets; slider = ipywidgets.IntSlider(); slider.model_id"
    ).strip("'")
    assert slider in open_comms(kernel, target_name="jupyter.widget")
    move(kernel, slider, 7)
    assert kernel.value("slider.value") == "7"
    assert kernel.ok("slider.value = 9").of_type("comm_msg")[0]["data"]["state"] == {"value": 9}


def test_an_output_widget_brackets_what_it_captures(kernel):
    kernel.ok("import ipywidgets; out = ipywidgets.Output()")
    request = kernel.submit("with out: print('inside')")
    result = kernel.collect(request)
    assert result.types[2] == result.types[-2] == "comm_msg"
    assert result.stdout == "inside\n"
    assert [message["data"]["state"]["msg_id"] for message in result.of_type("comm_msg")] == [
        request,
        "",
    ]


def test_a_cell_can_await_a_comm_message_that_comes_after_queued_cells(kernel):
    slider = kernel.value(
        "import asyncio, ipywidgets\nslider = ipywidgets.IntSlider(); moved = asyncio.Future()\n"
        "slider.observe(lambda change: moved.set_result(change.new), 'value'); slider.model_id"
    ).strip("'")
    waiting = kernel.start("print('go'); print(await moved)")
    queued = kernel.submit("moved.result()")
    move(kernel, slider, 5)
    assert kernel.collect(waiting).stdout == "go\n5\n"
    assert kernel.collect(queued).value == "5"


@pytest.mark.no_checkpoints
def test_after_a_crash_old_widgets_close_and_restored_ones_work(fresh):
    old = fresh.value("import ipywidgets; slider = ipywidgets.IntSlider(); slider.model_id").strip(
        "'"
    )
    crash = fresh.run("import os; os.abort()")
    assert old in [content["comm_id"] for content in crash.of_type("comm_close")]
    restored = fresh.run("slider.model_id")
    new = restored.value.strip("'")
    assert new in [content["comm_id"] for content in restored.of_type("comm_open")]
    assert restored.details["lost"] == []
    move(fresh, new, 3)
    assert fresh.value("slider.value") == "3"


@pytest.mark.parametrize(("save", "found"), [("2G", "[1]"), ("off", "StateLost")])
@pytest.mark.no_checkpoints
def test_a_change_by_a_callback_is_not_silently_undone_by_a_crash(start, save, found):
    fresh = start(f"--save={save}")
    fresh.ok(
        "clicks = []\n"
        "get_ipython().kernel.comm_manager.register_target('t', lambda *_: clicks.append(1))"
    )
    send(fresh, "comm_open", "c", target_name="t")
    fresh.crash()
    result = fresh.run("clicks")
    assert (result.ename or result.value) == found


def test_a_callback_that_crashes_still_ends_in_idle(fresh):
    fresh.ok(
        "import os; kept = 1\n"
        "get_ipython().kernel.comm_manager.register_target('t', lambda *_: os.abort())"
    )
    assert (
        send(fresh, "comm_open", "c", target_name="t").of_type("error")[0]["ename"]
        == "InterpreterCrashed"
    )
    assert fresh.value("kept") == "1"
