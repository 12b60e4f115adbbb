"""When a back end refuses a setting, the config file is named if the setting came from there."""

import json

import pytest

from harness import redoubt


@pytest.fixture
def config(base, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(base))
    (base / "redoubt").mkdir()
    return base / "redoubt/config.json"


def refusal(config, settings, flags):
    config.write_text(json.dumps(settings))
    done = redoubt("exec", *flags, "-c", "")
    assert done.returncode == 125
    return done.stderr


@pytest.mark.parametrize(
    ("settings", "flags", "named"),
    [
        ({"image": "python"}, [], "--image"),
        ({"backend": "gvisor", "checkpoints": "auto"}, [], "--checkpoints auto"),
        ({"allow_host": ["example.invalid"]}, ["--backend=wasm"], "--allow-host"),
        ({"memory": "4G"}, ["--backend=wasm"], "--memory"),
        ({"file_size": "1M"}, ["--backend=microvm"], "--file-size"),
        ({"mount": "/usr:/lib"}, ["--backend=wasm", "--mount=/usr:/a"], "--mount"),
    ],
)
def test_a_setting_of_the_file_is_refused_with_its_path(config, settings, flags, named):
    assert refusal(config, settings, flags).startswith(f"redoubt: {config}: {named}: the back end")


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ({}, "--memory=4G"),
        ({"memory": "1G"}, "--memory=4G"),
        ({"memory": "5G"}, "--memory=4G"),
        ({"mount": "/usr:/a"}, "--mount=/usr:/lib"),
    ],
)
def test_the_file_is_not_blamed_for_a_flag(config, settings, flag):
    message = refusal(config, {"backend": "wasm", **settings}, [flag])
    assert message.startswith(f"redoubt: {flag.partition('=')[0]}: the back end wasm")
