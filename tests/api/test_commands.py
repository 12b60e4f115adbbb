"""Streamed output, the shell, files, held changes and one-shot runs."""

import asyncio

import pytest
from api_sessions import value

import redoubt


def test_output_comes_while_the_cell_runs(policy):
    def stop(output):
        raise LookupError(output["text"])

    with redoubt.Session(**policy) as session:
        seen = []
        result = session.run("print(1); display(2); 1 / 0", on_output=seen.append)
        assert seen == result.outputs
        assert [each["output_type"] for each in seen] == ["stream", "display_data", "error"]
        with pytest.raises(LookupError, match="go"):
            session.run("n = 1; print('go')\nwhile True: pass", on_output=stop)
        assert value(session, "n") == "1"


def test_the_shell_tells_its_status(policy):
    with redoubt.Session(**policy) as session:
        value(session, "import os; os.chdir('/tmp'); os.environ['A'] = 'b'; x = 1")
        result = session.shell('  echo "{x} $A $PWD" \\\n end; read a || echo no >&2; exit 3')
        assert (result.stdout, result.stderr, result.exit_code) == ("{x} b /tmp end\n", "no\n", 3)
        assert [session.shell(c).exit_code for c in ("", "kill -9 $$", "absent")] == [0, 137, 127]
        slow = session.shell("sleep 60 | sleep 60", timeout=0.2)
        assert (slow.exit_code, slow.limit, slow.ok) == (124, "timeout", False)
        assert session.shell("grep -sl '^sleep.60' /proc/*/cmdline").stdout == ""
        assert [session.run(c).exit_code for c in ("!false\n!true", "!read a", "1")] == [1, 1, None]


def test_files_are_those_that_cells_see(policy, folder):
    (folder / "mine.txt").write_text("mine")
    (folder / ".env").write_text("KEY=hunter2")
    large = bytes(range(256)) * 40_000
    with redoubt.Session(**policy) as session:
        files, before = session.files, session.snapshot()
        files.write("in/large.bin", large)
        files.write(folder / "née.txt", "é\r\n")
        assert (files.read("in/large.bin"), files.read("née.txt", "utf-8")) == (large, "é\r\n")
        assert value(session, "open('née.txt', 'rb').read()") == repr("é\r\n".encode())
        listed = [(each.name, each.kind) for each in files.list(depth=2) if each.name != ".env"]
        assert listed == [
            ("in", "folder"),
            ("large.bin", "file"),
            ("mine.txt", "file"),
            ("née.txt", "file"),
        ]
        assert b"hunter2" not in session.shell("cat .env").stdout.encode()
        for path, kind in [
            ("absent", FileNotFoundError),
            ("in", IsADirectoryError),
            ("/dev/zero", OSError),
        ]:
            with pytest.raises(kind, match=path):
                files.read(path)
        session.rollback(before)
        with pytest.raises(FileNotFoundError):
            files.stat("in")
    assert sorted(path.name for path in folder.iterdir()) == [".env", "mine.txt"]


def test_held_changes_are_listed_shown_applied_and_discarded(policy, folder):
    for name in ("a.py", "b.py", "c.py"):
        (folder / name).write_text("old\n")
    with (
        redoubt.Session(files="guarded", **policy) as session,
        redoubt.Session(files="guarded", **policy) as other,
    ):
        other.files.write("theirs.py", "")
        result = session.shell("echo new | tee a.py 'n w.py' > data.csv; rm b.py; echo 1 > c.py")
        assert (result.published, len(result.held)) == (["data.csv"], 4)
        (folder / "c.py").write_text("mine\n")
        changes = session.changes()
        assert [(each.path, each.kind, each.conflict) for each in changes] == [
            ("a.py", "changed", False),
            ("b.py", "deleted", False),
            ("c.py", "changed", True),
            ("n w.py", "new", False),
        ]
        assert "-old\n+new\n" in changes.diff("a.py")
        changes.discard(changes[1])
        with pytest.raises(redoubt.RedoubtError, match=r"c\.py"):
            changes.apply()
        assert {path.name: path.read_text() for path in folder.iterdir()} == {
            **dict.fromkeys(["a.py", "data.csv", "n w.py"], "new\n"),
            **{"b.py": "old\n", "c.py": "mine\n"},
        }
        changes = session.changes()
        session.files.write("unseen.py", "")
        with pytest.raises(redoubt.RedoubtError, match="no longer those"):
            changes.apply()
        session.changes().discard()
        assert (list(session.changes()), session.files.read("c.py")) == ([], b"mine\n")
    with redoubt.Session(**policy) as session, pytest.raises(redoubt.RedoubtError, match="guarded"):
        session.changes()


def test_a_script_runs_once(policy, folder):
    (folder / "helper.py").write_text("n = 2")
    result = redoubt.exec("import helper, sys; print(helper.n); sys.exit('no')", **policy)
    assert (result.stdout, result.stderr, result.exit_code) == ("2\n", "no\n", 1)
    assert redoubt.exec("exit(125)", **policy).exit_code == 125
    assert redoubt.exec("while True: pass", timeout=0.3, **policy).limit == "timeout"
    with pytest.raises(redoubt.StartError, match="absent"):
        redoubt.exec("1", python="/absent")


def test_asyncio_has_the_same_calls(policy, folder):
    async def main():
        seen = asyncio.Queue()
        async with redoubt.AsyncSession(files="guarded", **policy) as session:
            await session.set("n", 2)
            await session.files.write("a.py", "1")
            await (await session.changes()).apply()
            await session.shell("cat a.py", on_output=seen.put)
            once = await redoubt.AsyncSession.exec("print(3)", **policy)
            return await session.get("n"), (await seen.get())["text"], once.stdout

    assert asyncio.run(main()) == (2, "1", "3\n")
    assert (folder / "a.py").read_text() == "1"
