#!/usr/bin/env python3
"""A command for `redoubt run --repair` that asks a model behind an OpenAI-compatible endpoint.

It sends the notebook's code, the error and a summary of the variables there. The key, if the
endpoint needs one, is taken from $OPENAI_API_KEY.
"""

import argparse
import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.request
from typing import Any

INSTRUCTIONS = """\
You repair a Jupyter notebook in which a cell has failed. The cause may be in an earlier cell.
Fix the cause with the smallest edit. Do not hide the error, and do not weaken a check.
Answer with JSON alone, giving the whole new source of each cell that you change:
{"edits": [{"cell": INDEX, "source": "..."}]}
If no edit can fix it, answer {"edits": []}."""
MAX_RESPONSE_SIZE = 16 << 20
MAX_CODE_SIZE = 60_000  # beyond this, only the failed cell and its upstream are sent
MAX_SHOWN = 300
PASSING_STATUSES = (429, 500, 502, 503, 504)
TRIES = 3
MAX_PAUSE = 20


class Failure(Exception):
    pass


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the key to another host."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def write_prompt(request: Any) -> str:
    cells = request.get("cells", [])
    if not cells or sum(len(cell["source"]) for cell in cells) > MAX_CODE_SIZE:
        cells = [*request["upstream"], request]
    parts = [f"Cell {cell['cell']}:\n```python\n{cell['source']}\n```" for cell in cells]
    upstream = ", ".join(str(cell["cell"]) for cell in request["upstream"]) or "none"
    return "\n\n".join(
        [
            *parts,
            f"Cell {request['cell']} failed (repair attempt {request['attempt']}):",
            request["error"],
            f"The cells that its inputs come from: {upstream}.",
            f"The state of the session, where [N] counts executions:\n{request['context']}",
        ]
    )


def post(base_url: str, body: object) -> bytes:
    url = base_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    headers = {"Content-Type": "application/json", "User-Agent": "redoubt-repair"}
    if key := os.environ.get("OPENAI_API_KEY", "").strip():
        headers["Authorization"] = f"Bearer {key}"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    tries = 0
    while True:
        tries += 1
        try:
            with urllib.request.build_opener(NoRedirects).open(request) as response:
                return bytes(response.read(MAX_RESPONSE_SIZE))
        except urllib.error.HTTPError as error:
            if error.code not in PASSING_STATUSES or tries == TRIES:
                detail = error.read(MAX_SHOWN).decode(errors="replace")
                raise Failure(f"{url} answered with status {error.code}: {detail!r}") from None
            pause = error.headers.get("Retry-After", "")
            time.sleep(min(int(pause) if pause.isdecimal() else tries, MAX_PAUSE))
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"cannot reach {url}: {getattr(error, 'reason', error)}") from None


def read_content(response: bytes) -> str:
    try:
        content = json.loads(response)["choices"][0]["message"]["content"]
    except (ValueError, LookupError, TypeError):
        content = None
    if not isinstance(content, str):
        raise Failure(f"the answer is no chat completion with text: {response[:MAX_SHOWN]!r}")
    return content


def find_edits(content: str) -> object:
    """Models put prose, fences or their reasoning around it, so the last one counts."""
    decoder, found, start = json.JSONDecoder(strict=False), None, content.find("{")
    while start >= 0:
        try:
            value, end = decoder.raw_decode(content, start)
        except (ValueError, RecursionError):
            value, end = {}, start + 1
        found = value.get("edits", found)
        start = content.find("{", end)
    if not isinstance(found, list):
        raise Failure(f"the model's answer has no edits in JSON: {content[:MAX_SHOWN]!r}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--base-url", default=os.environ.get("OPENAI_BASE_URL", ""), help="or $OPENAI_BASE_URL"
    )
    parser.add_argument("--model", default=os.environ.get("OPENAI_MODEL"), help="or $OPENAI_MODEL")
    arguments = parser.parse_args()
    if not arguments.base_url.startswith(("http://", "https://")):
        parser.error("give the endpoint's http(s) URL with --base-url or $OPENAI_BASE_URL")
    if not arguments.model:
        parser.error("give the model's name with --model or $OPENAI_MODEL")
    try:
        prompt = write_prompt(json.load(sys.stdin.buffer))
    except (ValueError, LookupError, TypeError, AttributeError):
        parser.error("stdin is not a request of `redoubt run --repair`")
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": prompt}]
    try:
        response = post(arguments.base_url, {"model": arguments.model, "messages": messages})
        print(json.dumps({"edits": find_edits(read_content(response))}))
    except Failure as failure:
        print(f"{parser.prog}: {failure}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
