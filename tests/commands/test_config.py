"""Profiles and the config file, seen through the policy that `redoubt install` prints."""

import json

import pytest

from harness import redoubt
from users import PYTHON

TEXT = '{\n  "timeout": "10m",\n  "file_size": 2048,\n  "env": ["A=é"]\n}\n'


@pytest.fixture
def config(base, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(base))
    monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(base / "jupyter"))
    (base / "redoubt").mkdir()
    (base / "work").mkdir()
    monkeypatch.chdir(base / "work")
    return base / "redoubt/config.json"


def policy(*flags):
    done = redoubt("install", f"--python={PYTHON}", *flags)
    assert done.returncode == 0, done.stderr
    return dict(line.split(None, 1) for line in done.stdout.splitlines()[1:])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("notebook", ["1 h", "no limit", "1024", "8 GiB", "16 GiB", "no limit", "64 MiB"]),
        ("agent", ["30 s", "1", "128", "256 MiB", "1 GiB", "200 MiB", "1 MiB"]),
        ("batch", ["30 min", "no limit", "1024", "8 GiB", "16 GiB", "no limit", "64 MiB"]),
    ],
)
def test_each_profile_has_its_limits_and_file_mode(config, name, values):
    found = policy(f"--profile={name}")
    names = ("timeout", "cpus", "pids", "file-size", "disk", "io", "output")
    assert [found[each] for each in names] == values
    assert found["files"].startswith("scratch" if name == "agent" else "guarded")


def test_flags_win_over_the_file_and_that_over_the_profile(config, base):
    config.write_text('{"timeout": "10m", "memory": "1G", "mount": "/usr/share:/a"}')
    found = policy("--memory=3G", "--profile=agent")
    assert (found["memory"], found["timeout"], found["pids"]) == ("3 GiB", "10 min", "128")
    # The kernel reads the file itself, so that a later edit counts.
    argv = json.loads((base / "jupyter/kernels/redoubt/kernel.json").read_text())["argv"]
    assert argv[3:-2] == ["--memory=3G", "--profile=agent"]


@pytest.mark.parametrize(
    "contents",
    [TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode(), TEXT.encode("utf-16")],
    ids=["BOM", "CRLF", "UTF-16"],
)
def test_a_file_is_read_however_an_editor_saves_it(config, contents):
    config.write_bytes(contents)
    done = redoubt("exec", f"--python={PYTHON}", "--", "sh", "-c", "echo $A; ulimit -f", input="")
    assert done.stdout == "é\n4\n"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b'{"timeout": "10m",}', "line 1, column 19"),
        (b"[]", "one JSON object"),
        (b'{"memroy": "1G"}', '"memroy" is no setting'),
        (b'{"memory": "lots"}', "\"memory\": 'lots' is not a size"),
        (b'{"memory": true}', '"memory" must be a string or a number'),
        (b'{"files": "ro", "files": "rw"}', "duplicate"),
        (b'{"mount": ["data"]}', '"mount" needs a path that starts with /'),
        (b'{"env": "A=\xe9"}', "not text in UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(config, contents, message):
    config.write_bytes(contents)
    done = redoubt("install")
    assert done.returncode == 2
    assert f"{config}: " in done.stderr
    assert message in done.stderr


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--profile=fast", "'fast' is not notebook, agent or batch"),
        ("--files=all", "'all' is not guarded, scratch, ro, rw or none"),
        ("--cpus=half", "'half' is not a number"),
        ("--cpus=0.001", "0.001 is too little"),
        ("--disk=-1G", "'-1G' is not a size"),
        ("--io=5M/s", "'5M/s' is not a size"),
        ("--session=a/b", "'a/b' must be"),
    ],
)
def test_a_bad_flag_is_named(config, flag, message):
    done = redoubt("install", flag)
    assert done.returncode == 2
    assert f"{flag.partition('=')[0]}: {message}" in done.stderr
