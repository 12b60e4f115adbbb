"""The installed man page, and completion at a real prompt of each shell."""

import os
import re
import subprocess

import pexpect
import pytest

from harness import PATIENCE, redoubt

SHELLS = {
    "bash": ("bash --norc", "source {share}/bash-completion/completions/redoubt"),
    "zsh": ("zsh -f", "fpath+={share}/zsh/site-functions; autoload compinit; compinit -uD"),
    "fish": ("fish --no-config", "source {share}/fish/vendor_completions.d/redoubt.fish"),
}
# What is typed before the tab, and the last word after it.
LINES = {
    "doc": "doctor",
    "exec --time": "--timeout",
    "exec --files scr": "scratch",
    "exec --backend=gv": "--backend=gvisor",
    "run rep": "report.ipynb",
}


def test_the_man_page_has_every_command_and_flag(made):
    page = made.prefix / "share/man/man1/redoubt.1"
    env = os.environ | {"MANWIDTH": "100", "LC_ALL": "C.UTF-8"}
    shown = subprocess.run(
        ["man", "--warnings", "-l", page], capture_output=True, text=True, env=env
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    commands = re.findall(r"^  (\w+) ", redoubt("--help").stdout, re.MULTILINE)
    assert "exec" in commands
    for command in commands:
        assert f"redoubt {command}\n" in shown.stdout
        for flag in re.findall(r"--[a-z][a-z-]+", redoubt(command, "--help").stdout):
            assert flag in shown.stdout


@pytest.mark.parametrize("shell", SHELLS)
def test_a_tab_completes_commands_flags_values_and_files(made, base, shell):
    (base / "report.ipynb").touch()
    (base / "bin").mkdir()
    # It completes as the real one does, and else only tells its last argument.
    (base / "bin/redoubt").write_text(
        f'#!/bin/sh\n[ "$1" != complete ] || exec {made.prefix}/bin/redoubt "$@"\n'
        'for last; do :; done; echo "got<$last>"\n'
    )
    (base / "bin/redoubt").chmod(0o755)
    command, setup = SHELLS[shell]
    env = {"PATH": f"{base}/bin:/usr/bin:/bin", "HOME": str(base), "TERM": "vt100"}
    with pexpect.spawn(command, cwd=base, env=env, timeout=PATIENCE, encoding="latin-1") as prompt:
        prompt.sendline(setup.format(share=made.prefix / "share"))
        for typed, last in LINES.items():
            prompt.sendline(f"redoubt {typed}\t")
            prompt.expect("got<(.*?)>")
            assert prompt.match[1] == last
