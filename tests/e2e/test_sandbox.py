"""What only a live kernel shows of its sandbox. The rest is in tests/containment."""

import os
from pathlib import Path

from harness import descendants, status_of


def test_the_interpreter_is_confined_from_the_start(kernel):
    worker = descendants(kernel.process.pid)[2]
    status = status_of(worker)
    assert status["Uid"][0] != "0"
    for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb"):
        assert int(status[f"Cap{kind}"][0], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    for name in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup"):
        assert os.readlink(f"/proc/{worker}/ns/{name}") != os.readlink(f"/proc/self/ns/{name}")
    held = [os.readlink(link) for link in Path(f"/proc/{worker}/fd").iterdir()]
    assert {target for target in held if target.startswith("/")} == {
        "/dev/null",
        "/memfd:stdout (deleted)",
    }


def test_the_system_and_the_python_environment_are_read_only(kernel):
    kernel.ok("import os, sys")
    for folder in ("'/'", "'/usr'", "'/etc'", "'/dev'", "'/.redoubt'", "sys.prefix"):
        assert kernel.value(f"bool(os.statvfs({folder}).f_flag & os.ST_RDONLY)") == "True"


def test_the_working_folder_is_readable_and_writes_are_thrown_away(start, base):
    folder = base / "a, b:c\\ é"
    folder.mkdir(mode=0o700)
    for name in ("changed", "deleted"):
        (folder / name).write_text("original")
        (folder / name).chmod(0o600)
    kernel = start("--files=scratch", cwd=folder)
    kernel.ok(
        "import os; open('changed', 'a').write('!'); os.remove('deleted'); open('new', 'w').close()"
    )
    assert (
        kernel.value("open('changed').read(), sorted(os.listdir())")
        == "('original!', ['changed', 'new'])"
    )
    assert kernel.value("os.getcwd()") == repr(str(folder))
    kernel.stop()
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "changed": "original",
        "deleted": "original",
    }


def test_links_that_a_cell_plants_do_not_redirect_the_next_sandbox(start, base):
    (base / "victim").mkdir()
    kernel = start()
    top = Path(*kernel.folder.parts[:3])
    kernel.run(
        f"import os; os.rename('{top}', '{top}-moved'); os.symlink('{base}/victim', '{top}'); "
        "os.abort()"
    )
    assert kernel.value("import os; os.getcwd()") == repr(str(kernel.folder))
    assert list((base / "victim").iterdir()) == []


def test_mounts_are_read_only_unless_asked_and_keep_secrets_hidden(start, base):
    for name in ("data", "out", "work"):
        (base / name).mkdir(mode=0o700)
    (base / "data/table").write_text("rows")
    flags = [
        "--mount=../data",
        f"--mount={base}/out:/results:rw",
        f"--mount={base}/data/table:/one",
    ]
    kernel = start(*flags, cwd=base / "work", connection_file=str(base / "data/connection.json"))
    assert (
        kernel.value(
            "[open(p).read() for p in ('../data/table', '/one', '../data/connection.json')]"
        )
        == "['rows', 'rows', '']"
    )
    assert "Read-only" in kernel.run("open('../data/new', 'w')").evalue
    kernel.ok("print('once', file=open('/results/log', 'a'), flush=True)")
    kernel.crash()
    kernel.ok("1")
    assert (base / "out/log").read_text() == "once\n"
    assert (base / "out/log").stat().st_uid == os.getuid()
