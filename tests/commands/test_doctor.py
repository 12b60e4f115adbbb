"""`redoubt doctor`. Each broken machine is imitated in namespaces of the test's own."""

import json
import subprocess

import pytest

from harness import REDOUBT, redoubt
from users import PYTHON

PROTECTIONS = {"native", "privileges", "syscalls", "files", "network", "proxy", "timeout", "disk"}


@pytest.mark.slow
def test_it_tries_each_protection_and_has_a_remedy_for_each_weak_one(user):
    done = user.redoubt("doctor", "--json", f"--python={PYTHON}")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (0, True), done.stdout
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert {statuses[name] for name in PROTECTIONS} == {"ok"}
    weak = "--memory" in user.confined("").notices
    assert statuses["memory"] == ("weak" if weak else "ok")
    assert all(bool(check["remedy"]) == (check["status"] != "ok") for check in report["checks"])


def pretend(name):
    """A setting of 1, on a /proc that has one of that name."""
    return f"mount -t tmpfs none /proc/sys/kernel && echo 1 > /proc/sys/kernel/{name}"


USE_UP_NAMESPACES = "echo 0 > /proc/sys/user/max_net_namespaces"


@pytest.mark.parametrize(
    ("setup", "remedy"),
    [
        ("echo 0 > /proc/sys/user/max_user_namespaces", "sysctl user.max_user_namespaces="),
        (
            f"{USE_UP_NAMESPACES} && {pretend('apparmor_restrict_unprivileged_userns')}",
            "redoubt doctor --apparmor",
        ),
        (
            f"{USE_UP_NAMESPACES} && mount -t tmpfs none /run && touch /run/.containerenv",
            "--security-opt seccomp=unconfined",
        ),
        ("mount --bind /dev/null /proc/meminfo", "systempaths=unconfined"),
    ],
    ids=["sysctl", "AppArmor", "a container's filter", "masked proc"],
)
def test_a_machine_that_refuses_gets_its_own_remedy(base, monkeypatch, setup, remedy):
    monkeypatch.setenv("XDG_STATE_HOME", str(base))
    script = f'{setup} && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    outer = ["unshare", "--mount", "--map-user=1000", "--map-group=1000", "--keep-caps"]
    command = [*outer, "sh", "-c", script, "sh", REDOUBT, "doctor", f"--python={PYTHON}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.startswith("failed   native"), done.stdout + done.stderr
    assert "untried  memory" in done.stdout
    assert remedy in done.stdout.partition("Remedy: ")[2]


def test_the_apparmor_profile_names_this_program():
    assert f'profile redoubt "{REDOUBT}" ' in redoubt("doctor", "--apparmor").stdout
