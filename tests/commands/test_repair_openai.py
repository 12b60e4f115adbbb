"""tools/repair_openai.py, against a scripted server on loopback."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from harness import PATIENCE, ROOT
from runs import Folder
from servers import Handler, serving

TOOL = [sys.executable, str(ROOT / "tools/repair_openai.py")]
REQUEST = {"cell": 0, "source": "x", "error": "E", "upstream": [], "context": "", "attempt": 1}
EDITS = {"edits": [{"cell": 0, "source": "x = {}"}]}


class Scripted(Handler):
    def serve_v1(self, _):
        self.server.bodies.append(json.loads(self.read_body()))
        status, body, headers = self.server.script.pop(0)
        self.send(body.encode(), status, **headers)


def completion(content):
    return 200, json.dumps({"choices": [{"message": {"content": content}}]}), {}


@pytest.fixture
def server(monkeypatch):
    """No endpoint, key or proxy of whoever runs the tests is used."""
    for name in list(os.environ):
        if name.startswith("OPENAI_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with serving() as made:
        made.RequestHandlerClass, made.bodies = Scripted, []
        monkeypatch.setenv("OPENAI_BASE_URL", f"{made.url}/v1/")
        monkeypatch.setenv("OPENAI_MODEL", "scripted")
        yield made


def ask(*flags, request=REQUEST):
    options = {"capture_output": True, "text": True, "timeout": PATIENCE}
    return subprocess.run([*TOOL, *flags], input=json.dumps(request), **options)


def test_the_example_notebook_corrects_itself(server, base, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    fix = 'total = sum(order["amount"] * order["price"] for order in orders)'
    answer = json.dumps({"edits": [{"cell": 2, "source": fix}]})
    server.script = [completion(f"It leaves out the {{amount}}.\n```json\n{answer}\n```")]
    folder = Folder(base)
    shutil.copy(ROOT / "notebooks/self_correcting.ipynb", folder.input)
    run = folder.run("--repair", shlex.join(TOOL))
    assert (run.status, run.cells[2].source, run.repairs[0]["reused"]) == (0, fix, [3])
    assert run.shown[5].startswith("{'total': 29.25, ")
    ((seen,), (body,)) = server.seen, server.bodies
    assert (seen.path, seen.headers["Authorization"]) == ("/v1/chat/completions", "Bearer made-up")
    assert body["model"] == "scripted"
    for part in ("Cell 2:\n```python\ntotal = ", "the till holds", "total: float = 13.75"):
        assert part in body["messages"][1]["content"]


def test_a_busy_endpoint_is_asked_again_and_the_last_edits_count(server):
    answer = '<think>{"edits": []}</think>' + json.dumps(EDITS)
    server.script = [(429, "", {"Retry-After": "0"}), completion(answer)]
    assert json.loads(ask().stdout) == EDITS
    assert "Authorization" not in server.seen[0].headers


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, "bad key", {}), "status 401: 'bad key'"),
        ((302, "", {"Location": "/say/elsewhere"}), "status 302"),
        ((200, "<html>", {}), "no chat completion"),
        (completion(None), "no chat completion"),
        (completion("I cannot."), "no edits in JSON: 'I cannot.'"),
    ],
)
def test_a_bad_answer_is_named(server, answer, cause):
    server.script = [answer]
    result = ask()
    assert (result.returncode, result.stdout, len(server.seen)) == (1, "", 1)
    assert cause in result.stderr


def test_nothing_is_sent_without_an_endpoint_a_model_and_a_request(server):
    assert "--base-url or $OPENAI_BASE_URL" in ask("--base-url=").stderr
    assert "--model or $OPENAI_MODEL" in ask("--model=").stderr
    assert "not a request" in ask(request=[]).stderr
    assert not server.seen
