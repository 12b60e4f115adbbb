"""The command line, and `redoubt install`."""

import json
import shutil
import subprocess

import pytest

from harness import REDOUBT, ROOT, redoubt


@pytest.fixture(autouse=True)
def private_folders(base, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(base / "jupyter"))
    monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))


def test_the_program_without_its_other_half_says_so(base):
    done = subprocess.run([shutil.copy(REDOUBT, base), "policy"], capture_output=True, text=True)
    assert (done.returncode, "redoubt-main, which has to lie beside" in done.stderr) == (1, True)


def test_install_writes_a_kernelspec_with_the_policy_and_prints_it(base, python):
    flags = ["--name", "tight", "--memory", "1.5GiB", "--timeout=10m", "--env", 'A="{é}\n']
    result = redoubt("install", "--python", python, *flags, cwd="/")
    assert result.returncode == 0, result.stderr
    assert "memory    1.5 GiB\n" in result.stdout
    assert "timeout   10 min\n" in result.stdout
    folder = base / "jupyter/kernels/tight"
    spec = json.loads((folder / "kernel.json").read_text())
    policy = ["--memory=1.5GiB", "--timeout=10m", '--env=A="{é}\n']
    assert spec["argv"] == [
        REDOUBT,
        "kernel",
        f"--python={python}",
        *policy,
        "-f",
        "{connection_file}",
    ]
    assert (spec["language"], spec["interrupt_mode"]) == ("python", "message")
    assert (folder / "logo-64x64.png").read_bytes() == (
        ROOT / "kernelspec/logo-64x64.png"
    ).read_bytes()


def test_install_names_a_kernel_of_the_environment_that_would_win(base, python, monkeypatch):
    rival = base / "env/share/jupyter/kernels/redoubt"
    rival.mkdir(parents=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(base / "env"))
    monkeypatch.setenv("CONDA_PREFIX", str(base / "env"))
    assert redoubt("install", "--python", python).stderr.count(f"kernel in {rival} instead") == 1
    assert not list(rival.iterdir())
    assert "instead" not in redoubt("install", "--python", python, "--name=other").stderr


def test_install_writes_nothing_if_python_cannot_start(base, python):
    result = redoubt("install", "--python", python, "--memory=8M")
    assert result.returncode == 1
    assert "the sandbox cannot start" in result.stderr
    assert not (base / "jupyter").exists()


def test_without_user_namespaces_the_start_stops_with_cause_and_remedy(python):
    # The limit is that of a user namespace made for this test.
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all "$@"'
    inner = ["sh", "-c", forbid, "sh", REDOUBT, "install", "--python", python]
    command = ["unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", *inner]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "cannot create namespaces" in result.stderr
    assert "user.max_user_namespaces" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Usage"),
        (["fly"], "unknown command 'fly'"),
        (["kernel"], "needs a connection file"),
        (["kernel", "-f"], "-f needs a value"),
        (["kernel", "stray"], "unexpected argument 'stray'"),
        (["kernel", "--memroy=1G"], "unknown option '--memroy=1G'"),
        (["kernel", "--memory=lots"], "--memory: 'lots' is not a size"),
        (["kernel", "--memory=512"], "512 bytes is too little"),
        (["kernel", "--timeout=-1"], "--timeout: '-1' is not a time"),
        (["kernel", "--pids=1.5"], "--pids: '1.5' is not a whole number"),
        (["kernel", "--mount=/no/such"], "--mount: cannot find '/no/such'"),
        (["kernel", "--mount=/usr:there"], "neither an absolute path"),
        (["install", "--user=yes"], "--user takes no value"),
        (["install", "--user", "--prefix=x"], "not both"),
        (["install", "--name=../up"], "--name"),
        *(
            (["install", f"--cluster={address}"], "--cluster: give the head's")
            for address in ("", "head", ":1", "head:", "head:1x", "head:65536", "ray://head:1")
        ),
        (["install", "--state=/shared"], "--state needs --cluster"),
        (["install", "--cluster=auto", "--state=shared"], "an absolute path"),
        (["policy", "--cpus=many"], "--cpus: 'many'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    result = redoubt(*arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_help_lists_the_flags():
    assert "--timeout TIME" in redoubt("kernel", "--help").stdout
    assert "install" in redoubt("--help").stdout


def test_a_kernelspec_takes_paths_with_colons_and_a_tilde(base, python, start, monkeypatch):
    monkeypatch.setenv("HOME", str(base))
    (base / "c:d").mkdir()
    (base / "c:d/file").write_text("text")
    done = redoubt("install", f"--python={python}", "--prefix=~/env", "--mount=.", cwd=base / "c:d")
    assert done.returncode == 0, done.stderr
    argv = json.loads((base / "env/share/jupyter/kernels/redoubt/kernel.json").read_text())["argv"]
    assert start(*argv[3:-2]).value(f"open('{base}/c:d/file').read()") == "'text'"


def test_policy_prints_what_flags_config_and_profile_come_to(base, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(base))
    (base / "redoubt").mkdir()
    (base / "redoubt/config.json").write_text('{"memory": "3G", "cpus": 2, "env": ["A"]}')
    flags = ["--profile=agent", "--cpus=0.5"]
    assert "  memory    3 GiB\n" in redoubt("policy", *flags).stdout
    recovery = redoubt("policy", "--save=0", "--heal=off", "--on-error=rollback").stdout
    assert "checkpoints auto, save without limit, heal off, on-error rollback\n" in recovery
    policy = json.loads(redoubt("policy", "--json", *flags).stdout)
    assert policy["flags"] == ["--memory=3G", "--cpus=2", "--env=A", *flags]
    assert [policy["limits"][name] for name in ("memory", "cpus", "timeout")] == [3 << 30, 0.5, 30]


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        (["po"], "pool policy"),
        (["--v"], "--version"),
        (["exec", "--j"], "--json"),
        (["run", "a.ipynb", "--fi"], "--file-size --files"),
        (["forget", "--"], "--all --state --help"),
        (["exec", "--files", "r"], "ro rw"),
        (["exec", "--backend=g"], "--backend=gvisor"),
        (["mcp", "--save", ""], "off"),
        (["changes", "d"], "diff discard"),
        (["prepare", ""], "microvm wasm"),
        (["install", "--cluster", "a"], "auto"),
        (["exec", "--mount", ""], ""),
        (["changes", "apply", ""], ""),
        (["fly", "-"], ""),
    ],
)
def test_completion_offers_commands_flags_and_values(words, offers):
    result = redoubt("complete", "--", *words)
    assert (result.returncode, result.stdout.split()) == (0, offers.split())
