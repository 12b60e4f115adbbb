"""The official Python and TypeScript clients of MCP each take a session through the same trials."""

import asyncio
import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import mcp

from assistants import POLICY, Outcome, prepare
from harness import PATIENCE, REDOUBT, ROOT

# `make test-mcp` installs the TypeScript client there.
NODE_FOLDER = Path(os.environ.get("NODE_FOLDER", ROOT / "build/node")).resolve()
ARGUMENTS = ["mcp", *POLICY, "--memory=512M"]
PLOT = "import matplotlib.pyplot as plt\nplt.plot(data);"
TEXT = "n\N{LATIN SMALL LETTER E WITH ACUTE}e,2\n"

# The tool, its arguments, whether it fails, and what its text holds.
STEPS = [
    ("execute", {"code": "data = [1, 2]; counter = (n for n in range(9))"}, False, "data"),
    ("execute", {"code": "data.append(3)\n1 / 0"}, True, "already changed data"),
    ("execute", {"code": "print('so far')\nwhile True: pass", "timeout": 1}, True, "so far\n"),
    ("execute", {"code": "data.clear(); big = b'x' * 2**31"}, True, "MemoryLimitExceeded"),
    ("execute", {"code": PLOT}, False, "[image 1]"),
    ("execute", {"code": "data = None"}, False, "changed data"),
    ("undo", {}, False, "had changed data"),
    ("write_file", {"path": "in.csv", "content": TEXT}, False, "Wrote 7 bytes"),
    ("execute", {"code": "import shutil; shutil.copy('in.csv', 'out.csv')"}, False, "out.csv"),
    ("read_file", {"path": "out.csv"}, False, TEXT),
    ("context", {}, False, "data: list = [1, 2, 3]"),
    ("execute", {"code": "data, next(counter)"}, False, "([1, 2, 3], 0)"),
]


def check(tools, results, progress):
    assert set(tools) == {tool for tool, *_ in STEPS} | {
        "snapshot",
        "rollback",
        "fork",
        "reset",
        "shell",
    }
    outcomes = list(map(Outcome, results))
    for (_, _, fails, words), outcome in zip(STEPS, outcomes, strict=True):
        assert outcome.failed == fails, outcome.text
        assert words in outcome.text
        assert "\x1b" not in outcome.text
    assert "TimeLimitExceeded" in outcomes[2].text
    (image,) = outcomes[4].images
    assert base64.b64decode(image["data"], validate=True).startswith(b"\x89PNG")
    assert outcomes[9].text == TEXT
    assert progress


def test_the_python_client(base):
    folder, env = prepare(base)
    server = mcp.StdioServerParameters(command=REDOUBT, args=ARGUMENTS, cwd=folder, env=env)
    progress = []

    async def note(*report):
        progress.append(report)

    async def drive():
        async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
            await session.initialize()
            tools = (await session.list_tools()).tools
            return tools, [await session.call_tool(*s[:2], progress_callback=note) for s in STEPS]

    tools, results = asyncio.run(drive())
    dumps = [result.model_dump(by_alias=True) for result in results]
    check([tool.name for tool in tools], dumps, progress)


def test_the_typescript_client_by_the_stateless_protocol(base):
    folder, env = prepare(base)
    # Node looks for packages beside the script.
    script = shutil.copy(Path(__file__).with_name("drive.mjs"), base)
    (base / "node_modules").symlink_to(NODE_FOLDER / "node_modules")
    server = {"command": REDOUBT, "args": ARGUMENTS, "cwd": str(folder), "env": env}
    plan = json.dumps({"server": server, "steps": STEPS})
    seen = json.loads(subprocess.check_output(["node", script, plan], timeout=PATIENCE))
    assert seen["version"] == "2026-07-28"
    check(seen["tools"], seen["results"], seen["progress"])
