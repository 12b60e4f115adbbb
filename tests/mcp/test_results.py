"""What the tools return."""

import base64
import re

import pytest

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
SHOW = "from IPython.display import clear_output, display\n"


def test_a_failed_cell_says_what_it_had_changed(server):
    outcome = server.run("print('\\x1b[31mred\\x1b[0m'); half = 1\n1 / 0\nnever = 2")
    assert outcome.failed
    assert outcome.text.startswith("red\nCell In")
    assert "ZeroDivisionError: division by zero" in outcome.text
    assert "It had already changed half." in outcome.text
    assert "\x1b" not in outcome.text
    assert "as they were before it" in server.run("1 / 0").text
    moved = server.run("__import__('os').environ['Q'] = '1'; 1 / 0").text
    assert "It had already set os.environ['Q']. That stays" in moved


def test_long_output_keeps_its_head_its_tail_and_the_error(server):
    text = server.run("for i in range(50_000): print('line', i)\nraise KeyError('end')").text
    assert text.startswith("line 0\nline 1\n")
    assert "line 49999\n" in text
    assert "KeyError: 'end'" in text
    assert len(text) < 9000
    left_out = int(re.search(r"\[\.\.\. (\d+) bytes left out", text)[1])
    kept = sum(map(len, re.findall(r"(?m)^line \d+\n", text)))
    assert kept + left_out == sum(len(f"line {i}\n") for i in range(50_000))


def test_a_long_line_is_cut_between_characters(server):
    text = server.output("print('\N{SNOWMAN}' * 100_000)")
    assert re.fullmatch("\N{SNOWMAN}+\n.* left out .*\n\N{SNOWMAN}+", text)


def test_only_the_last_form_of_what_is_redrawn_is_kept(server):
    bar = "for i in range(20_000): print(f'\\r{i} of 20000', end='', flush=i % 999 == 0)"
    assert server.output(bar) == "19999 of 20000"
    nested = "for i in range(9): print(f'\\n\\r{i}\\x1b[A', end='', flush=True)"
    assert server.output(nested) == "8"
    assert server.output(SHOW + "for i in range(3): clear_output(wait=True); print(i)") == "2"
    updates = "handle = display(0, display_id=True)\nfor i in range(9): handle.update(i)"
    assert server.output(updates) == "0\n8"


def test_images_are_blocks_within_caps(server):
    show = "display({{'image/png': {}}}, raw=True)\n".format
    outcome = server.run(
        SHOW + show(f"'{PNG[:12]}' + 'A' * 2**20") + show("'\"'") + show(repr(PNG)) * 5
    )
    assert [(each["mimeType"], each["data"]) for each in outcome.images] == [("image/png", PNG)] * 4
    for words in ("over 768 KiB", "no PNG", "[image 4]", "at most 4"):
        assert words in outcome.text
    assert PNG not in outcome.text


def test_help_is_returned(server):
    assert "Return the number of items" in server.output("len?")


@pytest.mark.parametrize(
    ("code", "name"), [("input()", "StdinNotImplementedError"), ("exit()", "SystemExit")]
)
def test_input_and_exit_only_fail_the_cell(server, code, name):
    assert f"failed with {name}" in server.run(f"before = {name!r}\n{code}").text
    assert server.output("print(before)") == name


def test_file_tools_stay_out_of_the_history(server):
    first = int(re.search(r"Execution (\d+)", server.run("marker = 1").text)[1])
    text = "caf\xe9\r\n\x1b[0m\0 no newline"
    assert "Wrote 23 bytes" in server.call("write_file", path="new/a.txt", content=text).text
    assert server.call("read_file", path="new/a.txt").blocks == [{"type": "text", "text": text}]
    assert "a.txt" not in server.call("context").text
    assert f"before execution {first}, which had changed marker" in server.call("undo").text
    outcome = server.run("__import__('os').path.getsize('new/a.txt')")
    assert "23" in outcome.text.splitlines()
    assert f"Execution {first + 1} " in outcome.text
    assert (server.folder / "new/a.txt").read_bytes() == text.encode()


def test_bytes_go_as_base64_and_images_as_images(server):
    digits = base64.b64encode(bytes(range(256)) * 4096).decode()
    assert not server.call("write_file", path="b.bin", content=digits, encoding="base64").failed
    assert server.call("read_file", path="b.bin", encoding="base64", limit=1 << 20).text == digits
    assert "byte 128 of 1048576 is not UTF-8" in server.call("read_file", path="b.bin").text
    assert "not base64" in server.call("write_file", path="c", content="?", encoding="base64").text
    server.call("write_file", path="dot.png", content=PNG, encoding="base64")
    assert server.call("read_file", path="dot.png").images[0]["data"] == PNG


def test_a_long_file_is_read_in_pieces(server):
    (server.folder / "long.txt").write_text("\N{SNOWMAN}" * 20_000)
    first = server.call("read_file", path="long.txt")
    assert "60000 bytes. Read on with offset 32766." in first.blocks[1]["text"]
    rest = server.call("read_file", path="long.txt", offset=32766)
    assert first.text + rest.text == "\N{SNOWMAN}" * 20_000


def test_file_tools_reach_only_what_cells_do(server, base):
    (base / "outside").write_text("private")
    (server.folder / ".env").write_text("private")
    server.output(f"import os; os.symlink({str(base / 'outside')!r}, 'link'); os.mkfifo('pipe')")
    for path in (str(base / "outside"), "link", ".env"):
        assert "private" not in server.call("read_file", path=path).text
        server.call("write_file", path=path, content="changed")
    assert (base / "outside").read_text() == (server.folder / ".env").read_text() == "private"
    for path, cause in (("pipe", "no regular file"), (".", "a folder"), ("no", "No such file")):
        outcome = server.call("read_file", path=path)
        assert outcome.failed
        assert cause in outcome.text


def test_a_guarded_folder_gets_data_and_holds_code(serve):
    server = serve("--files=guarded")
    assert "Held" not in server.call("write_file", path="a.csv", content="1").text
    assert "real folder: a.py" in server.call("write_file", path="a.py", content="1").text
    assert [path.name for path in server.folder.iterdir()] == ["a.csv"]
    assert "no cell left to undo" in server.call("undo").text
