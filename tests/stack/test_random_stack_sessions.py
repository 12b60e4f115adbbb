"""Whatever a session does with real libraries, each name ends as on plain IPython, or is refused.

REDOUBT_SESSIONS sets how many are tried, and REDOUBT_SEED the seed of the first. Hundreds need
REDOUBT_SLOW=1, since one cell may then wait for the names of all sessions in its kernel.
"""

import math
import os
import sys

import pytest

from stack_sessions import Report, compare, make_script
from state_cases import Notebook

SESSIONS = int(os.environ.get("REDOUBT_SESSIONS", "18"))
FIRST_SEED = int(os.environ.get("REDOUBT_SEED", "0"))
PER_KERNEL = 56
# The checkpoints, the deaths, and the sessions for each undo. Without a checkpoint, each death and
# many an undo cost the imports again.
MODES = {
    "crashes": ("auto", ["crash"] * 6, 2),
    "kills": ("auto", ["crash", "kill", "crash"], 4),
    "no-checkpoints": ("off", ["kill", "crash"], 14),
}


@pytest.mark.timeout(300 + 5 * SESSIONS)
@pytest.mark.parametrize("mode", MODES)
def test_no_name_differs_silently_from_ipython(start, base, capsys, mode):
    checkpoints, deaths, sessions_per_undo = MODES[mode]
    seeds = range(FIRST_SEED, FIRST_SEED + max(SESSIONS, len(MODES)))
    seeds = seeds[list(MODES).index(mode) :: len(MODES)]
    report = Report()
    for first in range(0, len(seeds), PER_KERNEL):
        batch = seeds[first : first + PER_KERNEL]
        script = make_script(batch, deaths, math.ceil(len(batch) / sessions_per_undo))
        notebook = Notebook(start, base / f"n{first}", "--heal=off", f"--checkpoints={checkpoints}")
        compare(notebook, script, report)
    with capsys.disabled():
        print(f"\n{mode}: {len(seeds)} sessions; {report}", file=sys.stderr)
    if report.differences:
        pytest.fail("\n\n".join(report.differences), pytrace=False)
    if mode == "crashes":
        assert 5 * report.refused_names <= report.names
