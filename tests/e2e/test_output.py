"""Streams, displays and their order."""

import json

import pytest
import zmq

from harness import PATIENCE


def test_stdout_and_stderr_keep_their_order(kernel):
    result = kernel.ok(
        "import sys\nfor i in range(3):\n print('o', i); print('e', i, file=sys.stderr)"
    )
    expected = [(name, f"{name[3]} {i}\n") for i in range(3) for name in ("stdout", "stderr")]
    assert result.text == "".join(text for _, text in expected)
    assert result.stdout == "o 0\no 1\no 2\n"


def test_a_flood_of_switches_is_grouped_so_that_jupyter_does_not_mute_it(kernel):
    result = kernel.ok("import sys\nfor i in range(10000):\n print(i); print(i, file=sys.stderr)")
    assert result.stdout == result.stderr == "".join(f"{i}\n" for i in range(10000))
    assert result.text.startswith("".join(f"{i}\n{i}\n" for i in range(1000)))
    assert len(result.streams) < 10000


def test_c_output_lines_up_with_prints(kernel):
    code = (
        "print('a'); libc.puts(b'b'); print('c'); os.write(1, b'd\\n'); os.write(2, b''); "
        "print('e')"
    )
    result = kernel.ok(f"import ctypes, os\nlibc = ctypes.CDLL(None)\nfor _ in range(200): {code}")
    assert result.stdout == "a\nb\nc\nd\ne\n" * 200


def test_native_stderr_lines_up_with_prints_and_displays(kernel):
    result = kernel.ok(
        "import os\nprint('a'); os.write(2, b'b\\n'); display(1); os.write(1, b'c');"
    )
    assert result.types[-3:] == ["display_data", "stream", "status"]
    assert result.text == "a\nb\nc"


def test_children_print_before_idle(kernel):
    result = kernel.ok(
        "import os, subprocess, sys\n"
        "subprocess.run(['echo', 'inherited'])\n"
        "subprocess.run(['echo', 'explicit'], stdout=sys.stdout)\n"
        "os.system('echo device > /dev/stderr');"
    )
    assert (result.stdout, result.stderr) == ("inherited\nexplicit\n", "device\n")


def test_c_code_that_holds_the_gil_can_fill_the_pipe(kernel):
    result = kernel.ok("import ctypes\nctypes.PyDLL(None).write(1, b'x' * 200000, 200000);")
    assert result.stdout == "x" * 200000


@pytest.mark.parametrize("write", ["lambda data: os.write(1, data)", "sys.stdout.buffer.write"])
def test_characters_survive_being_split(kernel, write):
    result = kernel.ok(
        f"import os, sys, time\nwrite = {write}\ndata = ('€' * 50000).encode()\n"
        "write(data[:1]); time.sleep(0.1); write(data[1:]);"
    )
    assert result.stdout == "€" * 50000


def test_bytes_that_are_no_text_are_replaced(kernel):
    assert (
        kernel.ok("import os; os.write(1, b'a\\xff\\0\\r\\x1b[1mb');").stdout
        == "a\ufffd\0\r\x1b[1mb"
    )


def test_lone_surrogates_cost_one_character(kernel):
    assert (
        kernel.ok("print('before'); print('\\ud800'); print('after')").stdout
        == "before\n\ufffd\nafter\n"
    )
    assert kernel.ok("import os; print(os.fsdecode(b'caf\\xe9.csv'))").stdout == "caf\ufffd.csv\n"
    failed = kernel.run("raise ValueError('a\\ud800')")
    assert failed.evalue == failed.of_type("error")[0]["evalue"] == "a\ufffd"
    shown = kernel.ok("display({'application/json': {'\\udfff': ['\\ud800']}}, raw=True)")
    assert shown.of_type("display_data")[0]["data"] == {"application/json": {"\ufffd": ["\ufffd"]}}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("{'x': float('nan'), 'y': [float('inf')]}", {"x": None, "y": [None]}),
        ("[np.int64(1), np.float32('nan'), np.bool_(1), np.arange(2)]", [1, None, True, [0, 1]]),
        ("[{3}, iter([4]), float('nan'), range(2)]", [[3], [4], None, [0, 1]]),
        ("[datetime.date(2020, 1, 2), b'hi', 2**70]", ["2020-01-02", "aGk=", 2**70]),
        ("{(1, 2): 3, 4: 5}", {"(1, 2)": 3, "4": 5}),
    ],
)
def test_bundles_become_valid_json_without_noise(kernel, value, expected):
    result = kernel.ok(
        f"import datetime, numpy as np\ndisplay({{'application/json': {value}}}, raw=True)"
    )
    assert result.of_type("display_data")[0]["data"]["application/json"] == expected
    assert result.text == ""


def test_output_that_cannot_be_sent_is_named_and_the_session_goes_on(kernel):
    kernel.ok("kept = 1")
    assert "Can't clean for JSON" in kernel.run("display({'a/b': object()}, raw=True)").evalue
    assert "256 MiB" in kernel.run("display({'text/plain': 'x' * (257 << 20)}, raw=True)").evalue
    deep = kernel.ok(
        "deep = []\nfor _ in range(905): deep = [deep]\ndisplay({'a/b': deep}, raw=True)"
    )
    assert "nested more than 900 deep" in deep.stderr
    assert kernel.run("kept").details["restored"] == []


def test_streams_behave_like_files(kernel):
    assert kernel.ok("import sys; sys.stdout.buffer.write(b'hi\\n');").stdout == "hi\n"
    facts = "out = sys.stdout; out.encoding, out.isatty(), out.fileno(), out.write('€€')"
    assert kernel.value(facts) == "('UTF-8', False, 1, 2)"
    assert kernel.run("sys.stdout.write(b'x')").ename == "TypeError"
    rewrapped = (
        "import io; w = io.TextIOWrapper(sys.stdout.buffer); w.write('a'); w.close(); print('b')"
    )
    assert kernel.ok(rewrapped).stdout == "ab\n"


def test_streams_can_be_captured(kernel):
    assert kernel.ok("%%capture held\nprint('a'); display(1)").types == [
        "status",
        "execute_input",
        "status",
    ]
    assert kernel.value("held.stdout, len(held.outputs)") == "('a\\n', 1)"


@pytest.mark.slow
def test_a_client_that_reads_late_gets_every_line_and_idle(fresh):
    request = fresh.submit(
        "for i in range(20000): print(i, flush=True)\nfor i in range(5000): display(i)"
    )
    fresh.await_reply(request)
    result = fresh.await_idle(request)
    assert result.stdout == "".join(f"{i}\n" for i in range(20000))
    assert len(result.streams) < 1000
    assert len(result.of_type("display_data")) == 5000


@pytest.mark.slow
def test_a_lone_client_that_does_not_read_loses_output_with_a_note_but_not_idle(fresh):
    fresh.client.iopub_channel.socket.close(linger=0)
    with zmq.Context() as context, context.socket(zmq.SUB) as stalled:
        stalled.rcvhwm, stalled.rcvtimeo = 1, PATIENCE * 1000
        stalled.subscribe(b"")
        stalled.connect(f"ipc://{fresh.manager.ip}-{fresh.manager.iopub_port}")
        stalled.recv_multipart()
        code = "for _ in range(40): display({'text/plain': 'x' * (8 << 20)}, raw=True)"
        fresh.await_reply(fresh.submit(code))
        starts = []
        while b"idle" not in (start := stalled.recv_multipart()[-1][:100]):
            starts.append(start)
    assert 16 <= sum(b'"xxx' in start for start in starts[2:]) < 40
    assert b"Output is being dropped" in starts[-1]


def test_tens_of_megabytes_pass_in_one_message(kernel):
    result = kernel.ok("display({'image/png': b'\\1' * (30 << 20)}, raw=True)")
    assert result.of_type("display_data")[0]["data"]["image/png"] == "AQEB" * (10 << 20)


def test_displays_can_be_updated_and_cleared(kernel):
    first = kernel.ok("handle = display('a', display_id='id', metadata={'k': 1})")
    (shown,) = first.of_type("display_data")
    assert (shown["transient"], shown["metadata"]) == ({"display_id": "id"}, {"k": 1})
    later = kernel.ok(
        "import threading\nfrom IPython.display import clear_output\n"
        "t = threading.Thread(target=handle.update, args=['b']); t.start(); t.join()\n"
        "clear_output(wait=True)"
    )
    assert later.of_type("update_display_data")[0]["data"] == {"text/plain": "'b'"}
    assert later.of_type("clear_output") == [{"wait": True}]


def test_hooks_can_swallow_displays_and_text(kernel):
    result = kernel.ok(
        "import sys\nseen = []\nsources = get_ipython().display_pub, sys.stdout\n"
        "for source in sources: source.register_hook(seen.append)\n"
        "display(1); sys.stdout.write('a')\n"
        "for source in sources: source.unregister_hook(seen.append)\n"
        "[message['msg_type'] for message in seen]"
    )
    assert result.value == "['display_data', 'stream']"
    assert result.text == ""


THREAD = """
import threading
release = threading.Event()
def speak():
    {prepare}
    release.wait()
    print('from the thread')
thread = threading.Thread(target=speak)
thread.start()
"""


def test_a_thread_prints_into_the_newest_cell(kernel):
    kernel.ok(THREAD.format(prepare="pass"))
    assert kernel.ok("release.set(); thread.join()").stdout == "from the thread\n"


def test_set_parent_pins_a_thread_to_its_cell(kernel):
    pin = "get_ipython().set_parent(mine)"
    first = kernel.submit("mine = get_ipython().get_parent()" + THREAD.format(prepare=pin))
    assert kernel.ok("release.set(); thread.join(); print('own')").stdout == "own\n"
    assert kernel.collect(first).stdout == "from the thread\n"


def test_output_while_idle_goes_to_the_last_cell_and_not_to_a_completion(kernel):
    cell = kernel.submit("import threading; threading.Timer(0.5, print, ['late']).start()")
    kernel.collect(cell)
    kernel.ask("is_complete_request", code="1")
    kernel.await_text(cell, "late")


def test_threads_and_signal_handlers_cannot_tear_each_others_messages(kernel):
    result = kernel.ok(
        "import signal, threading\n"
        "def show(letter):\n"
        "    for _ in range(20): display({'text/plain': letter * 100000}, raw=True)\n"
        "threads = [threading.Thread(target=show, args=letter) for letter in 'abc']\n"
        "signal.signal(signal.SIGALRM, lambda *_: print(end='.'))\n"
        "signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)\n"
        "for t in threads: t.start()\n"
        "show('d')\n"
        "for t in threads: t.join()\n"
        "signal.setitimer(signal.ITIMER_REAL, 0);"
    )
    shown = sorted(content["data"]["text/plain"] for content in result.of_type("display_data"))
    assert shown == [letter * 100000 for letter in "abcd" for _ in range(20)]


def test_every_frame_that_leaves_is_strict_json(fresh):
    def refuse(constant):
        raise AssertionError(constant)

    fresh.client.session.unpack = lambda data: json.loads(data.decode(), parse_constant=refuse)
    fresh.client.iopub_channel.session.unpack = fresh.client.session.unpack
    result = fresh.ok("print('\\ud800\\0'); display({'application/json': float('nan')}, raw=True)")
    assert result.of_type("display_data")[0]["data"] == {"application/json": None}


BURST = "for i in range(100_000): print(i, 'é\\0' if i == 70_000 else 'é')\n"
BURST_TEXT = "".join(f"{i} é{chr(0) * (i == 70_000)}\n" for i in range(100_000))


@pytest.mark.parametrize(
    "between",
    ["os.write(1, b'b')", "os.system('printf b')", "print('b', end='', file=sys.stderr)"],
)
def test_a_burst_of_printing_is_whole_and_keeps_its_place(kernel, between):
    result = kernel.ok(f"import os, sys\n{BURST}{between}\nprint('c')")
    assert result.text == BURST_TEXT + "bc\n"


def test_a_burst_of_printing_outlives_a_crash_and_shows_while_the_cell_runs(fresh):
    burst = "for i in range(5000):\n    print(i)\n    if i == 4999: "
    for _ in range(2):
        fresh.cover()
        crash = fresh.run(burst + "print(end='.'); __import__('ctypes').string_at(0)")
        assert crash.stdout == "".join(f"{i}\n" for i in range(5000)) + "."
    request = fresh.submit(burst + "__import__('time').sleep(1000)")
    fresh.await_text(request, "4999")
    fresh.interrupt()
    assert fresh.collect(request).ename == "KeyboardInterrupt"


def test_a_long_text_in_a_bundle_arrives_with_every_character(start):
    kernel = start("--active-output=allow")
    text = "".join(map(chr, range(300))) + '\\n\\"\U0001f600' + "x" * 70_000
    bundle = {"text/html": text, "application/json": {"a": [1]}, "text/plain": text[::-1]}
    result = kernel.ok(f"display({bundle!a}, raw=True, metadata={{'m': 1}}, display_id='d');")
    assert result.of_type("display_data") == [
        {"data": bundle, "metadata": {"m": 1}, "transient": {"display_id": "d"}}
    ]


def test_printed_text_is_in_ipythons_history_where_it_keeps_that(fresh):
    fresh.ok("for i in range(1000): print(i)")
    if fresh.value("hasattr(type(get_ipython()).__base__, '_tee')") == "False":
        pytest.skip("this IPython keeps no printed text; `make test-conda` has one that does")
    kept = "''.join(get_ipython().history_manager.outputs[1][0].bundle['stream']).split()"
    assert fresh.value(f"{kept} == list(map(str, range(1000)))") == "True"
