"""tools/check-layers, on the tree and on scratch copies that have one include added."""

import itertools
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# From the top down, but for history and sandbox, which stand side by side.
HEADERS = {
    "kernel/cli": "kernel/cli/command.h",
    "kernel/agent": "kernel/client/kernel_manager.h",
    "kernel/jupyter": "kernel/transport/wire.h",
    "kernel/session": "kernel/session/session.h",
    "kernel/history": "kernel/history/history.h",
    "sandbox": "sandbox/policy/policy.h",
    "common": "common/buffer.h",
}
LIBRARIES = "kernel/transport/libraries.h"
DOWNWARDS = [
    pair for pair in itertools.combinations(HEADERS, 2) if pair != ("kernel/history", "sandbox")
]
FORBIDDEN = [pair for pair in itertools.permutations(HEADERS, 2) if pair not in DOWNWARDS]


def check(root):
    done = subprocess.run([root / "tools/check-layers"], capture_output=True, text=True)
    assert done.returncode == (1 if done.stderr else 0), done.stderr
    return done.stderr.splitlines()


@pytest.fixture
def faults(tmp_path):
    """What the check finds in a copy with one header of each layer, once a file is added."""
    for name in ["tools/check-layers", "tests/unit/unit.h", LIBRARIES, *HEADERS.values()]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)

    def add_and_check(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
        found = check(tmp_path)
        assert all(line.startswith(f"{name}: ") for line in found), found
        (tmp_path / name).unlink()
        return "\n".join(found)

    return add_and_check


def test_the_tree_keeps_to_its_layers():
    assert check(ROOT) == []


@pytest.mark.parametrize("layer", HEADERS)
def test_a_layer_may_include_itself_the_system_and_all_below_it(faults, layer):
    allowed = [layer, *(lower for upper, lower in DOWNWARDS if upper == layer)]
    lines = ["#include <stdio.h>", *(f'#include "{HEADERS[each]}"' for each in allowed)]
    assert not faults(f"{layer}/new.c", "\n".join(lines))


@pytest.mark.parametrize(("layer", "other"), FORBIDDEN)
def test_no_include_points_up_or_sideways(faults, layer, other):
    assert "may not include" in faults(f"{layer}/inner/new.h", f'#include "{HEADERS[other]}"')


@pytest.mark.parametrize(
    "line",
    [
        "#include <kernel/cli/command.h>",
        '#include "../cli/command.h"',
        '#include "../../kernel/cli/command.h"',
        '#include "./kernel/cli/command.h"',
        '#include "kernel//cli/command.h"',
        '#include "kernel/session/../cli/command.h"',
        "#include <common/../kernel/cli/command.h>",
        '#include "{root}/kernel/cli/command.h"',
        '#include"kernel/cli/command.h"',
        ' \t#  include \t "kernel/cli/command.h" // a "remark"',
        '/* a */ # /* b */ include /* c */ "kernel/cli/command.h" /* d */',
        '#include \\\n    "kernel/cli/command.h"',
        '#include_next "kernel/cli/command.h"',
    ],
)
def test_no_spelling_hides_a_wrong_include(faults, tmp_path, line):
    found = faults("kernel/session/new.c", line.format(root=tmp_path))
    assert "belongs to cli, which session may not include" in found


@pytest.mark.parametrize(
    "line",
    [
        '#include "session.h"',
        '#include "../history/history.h"',
        '/* #include "kernel/cli/command.h" */',
    ],
)
def test_a_relative_include_that_points_down_and_a_comment_pass(faults, line):
    assert not faults("kernel/session/new.c", line)


@pytest.mark.parametrize(
    "line", ["#include <zmq.h>", '# include"zmq.h"', f'#include "{LIBRARIES}"']
)
def test_only_the_sources_of_jupyter_see_zeromq(faults, line):
    assert not faults("kernel/jupyter/new.c", line)
    others = [f"{layer}/new.c" for layer in HEADERS if layer != "kernel/jupyter"]
    for name in ["kernel/jupyter/new.h", "kernel/main.c", *others]:
        assert "ZeroMQ" in faults(name, line), name


def test_zeromq_is_not_reached_by_a_relative_path(faults):
    assert "ZeroMQ" in faults("kernel/agent/new.c", '#include "../jupyter/libraries.h"')
    assert "ZeroMQ" in faults("kernel/jupyter/new.h", '#include "libraries.h"')


def test_what_cannot_be_placed_in_a_layer_fails(faults):
    assert "no layer" in faults("kernel/extras/new.c", "")
    assert "no layer" in faults("common/new.c", '#include "tests/unit/unit.h"')
    assert "cannot be checked" in faults("common/new.c", "#include HEADER")
