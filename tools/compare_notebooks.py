"""Runs every notebook under a folder on ipykernel and on Redoubt, and compares the outputs.

Both use the Python that runs this script. Each run gets a scratch copy of the folder, an empty home
and no network. ipykernel is otherwise unconfined, so give it only notebooks that you trust.

A notebook that differs is run on ipykernel once more. If that differs from the first run too, its
outputs vary by themselves, and only the cells that fail are held against Redoubt.
"""

import argparse
import collections
import difflib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import nbformat
from notebook_runner import run_notebook, without_colours, write_kernelspec

SAME, VARIES, ANNOUNCED, DIFFERENT, BROKEN = "same", "varies", "announced", "DIFFERENT", "BROKEN"
OFFLINE = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]
MASKS = {
    r"\b0x[0-9a-f]{6,}": "0xADDRESS",
    r"ipykernel_\d+": "ipykernel_PID",
    r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])": "WIDGET_ID",
}
NOTICE = re.compile(r"\[redoubt\] .*\n")
FAILURE = re.compile(r"^redoubt: cell (\d+) failed: ", re.MULTILINE)
DIFF_LINES, DIFF_WIDTH = 16, 160

Outputs = dict[int, list[str]]  # lines, by the index of the cell


class Words(HTMLParser):
    """The words that markup shows, also within frames, and how many pictures and shapes."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.words: list[str] = []
        self._is_code = False
        self.feed(markup)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_code = tag in ("script", "style", "metadata")
        self.words += [f"<{tag}>"] if tag in ("img", "path", "td", "video", "audio") else []
        self.words += Words(dict(attrs).get("srcdoc") or "").words if tag == "iframe" else []

    def handle_endtag(self, tag: str) -> None:
        self._is_code = self._is_code and ":" in tag

    def handle_data(self, data: str) -> None:
        self.words += [] if self._is_code else data.split()


def without_wrapping(data: dict[str, Any]) -> dict[str, Any]:
    """Redoubt writes markup anew, and puts scripts into frames."""
    kinds = [
        kind for kind in ("text/html", "image/svg+xml", "application/javascript") if kind in data
    ]
    words = [word for kind in kinds if "script" not in kind for word in Words(data[kind]).words]
    return {kind: data[kind] for kind in data if kind not in kinds} | {"markup": words}


def describe(output: Any) -> str:
    if output.output_type == "error":
        traceback = without_colours("\n".join(output.traceback))
        return f"error {output.ename}: {output.evalue}\n{traceback}"
    bundle = {
        "data": without_wrapping(output.data),
        "metadata": output.metadata,
        "count": output.get("execution_count"),
    }
    return f"{output.output_type} {json.dumps(bundle, indent=1, sort_keys=True)}"


def cell_lines(cell: Any) -> list[str]:
    """Streams are joined by name, since ipykernel does not keep the order between the two."""
    streams: dict[str, str] = collections.defaultdict(str)
    pieces = []
    for output in cell.outputs:
        if output.output_type == "stream":
            if text := NOTICE.sub("", output.text):
                streams[output.name] += text
        else:
            pieces += [f"{name} {streams.pop(name)}" for name in sorted(streams)]
            pieces.append(describe(output))
    text = "\n".join(pieces + [f"{name} {streams[name]}" for name in sorted(streams)])
    for pattern, mask in MASKS.items():
        text = re.sub(pattern, mask, text)
    return text.split("\n")


def run_command(command: list[str], env: dict[str, str]) -> tuple[Any, set[int]]:
    """The valid notebook that `redoubt run` prints, and the cells that failed."""
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    if not result.stdout:
        raise RuntimeError(result.stderr)
    nbformat.validate(json.loads(result.stdout))
    notebook = nbformat.reads(result.stdout, as_version=4)
    failed = {int(index) for index in FAILURE.findall(result.stderr)}
    return notebook, failed | {
        index
        for index, cell in enumerate(notebook.cells)
        if "raises-exception" in cell.metadata.get("tags", [])
        and any(output.output_type == "error" for output in cell.get("outputs", []))
    }


class Killer:
    """Crashes the interpreter after a third and after two thirds of a notebook's cells."""

    def __init__(self) -> None:
        self.seconds: dict[int, float] = {}  # by execution count
        self.replayed: list[int] = []
        self.run_before_kills = 0.0
        self.announced: int | None = None  # the first cell that was told of a doubt

    async def after_cell(self, client: Any, index: int, reply: Any) -> None:
        details = reply["metadata"]["redoubt"]
        self.seconds[reply["content"]["execution_count"]] = details["usage"]["wall_s"]
        self.replayed += details["replayed"]
        if self.announced is None and any(
            details[kind] for kind in ("lost", "changed", "unverified")
        ):
            self.announced = index
        total = sum(c.cell_type == "code" and bool(c.source.strip()) for c in client.nb.cells)
        if len(self.seconds) in (total // 3, 2 * total // 3):
            self.run_before_kills += sum(self.seconds.values())
            await client.kc.execute("import os; os.abort()", silent=True, reply=True)


class Bench:
    def __init__(
        self, folder: Path, scratch: Path, redoubt: str, own_folder_only: bool, runner: bool
    ) -> None:
        self.folder = folder
        self.scratch = scratch
        self.seconds_replayed = self.seconds_before_kills = 0.0
        names = [
            "PIP_NO_INDEX",
            "PYTHONHASHSEED",
            *(n for n in os.environ if n.startswith("OPENBLAS_")),
        ]
        passed = [f"--env={name}" for name in names]
        if not own_folder_only:
            passed.append(f"--mount={scratch / 'run/notebooks'}")
        write_kernelspec(
            scratch / "ipykernel", [*OFFLINE, sys.executable, "-m", "ipykernel_launcher"]
        )
        passed.append(f"--python={sys.executable}")
        write_kernelspec(scratch / "redoubt", [redoubt, "kernel", *passed])
        self.runner = [redoubt, "run", "--keep-going", "--out=-", *passed] if runner else None

    def run(
        self, path: Path, kernel: str, killer: Killer | None = None
    ) -> tuple[Outputs, set[int]]:
        """The outputs, and the cells that failed."""

        async def note_failure(
            cell_index: int, execute_reply: Any, client: Any, **ignored: object
        ) -> None:
            if execute_reply["content"]["status"] != "ok":
                failed.add(cell_index)
            if killer:
                await killer.after_cell(client, cell_index, execute_reply)

        failed: set[int] = set()
        run = self.scratch / "run"
        shutil.rmtree(run, ignore_errors=True)
        # The next session in a folder would see the changes that are held there.
        for held in self.scratch.glob("state/redoubt/folders/*/held"):
            shutil.rmtree(held)
        shutil.copytree(self.folder, run / "notebooks", symlinks=True)
        (run / "home").mkdir()
        env = {
            "HOME": str(run / "home"),
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "XDG_STATE_HOME": str(self.scratch / "state"),
            "PIP_NO_INDEX": "1",
            "PIP_ROOT_USER_ACTION": "ignore",  # ipykernel is root in its namespace
            "PYTHONHASHSEED": "0",
        }
        copy = run / "notebooks" / path.relative_to(self.folder)
        notebook = nbformat.read(path, as_version=4)
        if self.runner and kernel == "redoubt":
            if json.loads(path.read_bytes())["nbformat"] < 4:  # which `redoubt run` refuses
                nbformat.write(notebook, copy)
            notebook, failed = run_command([*self.runner, str(copy)], env)
        else:
            run_notebook(notebook, self.scratch / kernel, copy.parent, env, note_failure)
        cells = enumerate(notebook.cells)
        return {
            index: cell_lines(cell) for index, cell in cells if cell.cell_type == "code"
        }, failed

    def compare_killed(self, path: Path) -> tuple[str, list[str]]:
        killer = Killer()
        expected, _ = self.run(path, "redoubt")
        actual, _ = self.run(path, "redoubt", killer)
        self.seconds_replayed += sum(killer.seconds.get(count, 0) for count in killer.replayed)
        self.seconds_before_kills += killer.run_before_kills
        if actual == expected:
            return SAME, []
        again, _ = self.run(path, "redoubt")
        varying = {index for index in expected if again[index] != expected[index]}
        differing = [i for i in expected.keys() - varying if actual[i] != expected[i]]
        told = killer.announced is not None and killer.announced <= min(differing, default=0)
        verdict = VARIES if not differing else ANNOUNCED if told else DIFFERENT
        return verdict, differences(expected, actual, varying)

    def compare(self, path: Path) -> tuple[str, list[str]]:
        """The verdict, and the lines that explain it."""
        expected, expected_failures = self.run(path, "ipykernel")
        actual, failures = self.run(path, "redoubt")
        if failures != expected_failures:
            summary = (
                f"cells that fail on only one of the two: {sorted(failures ^ expected_failures)}"
            )
            return DIFFERENT, [summary, *differences(expected, actual, set())]
        if actual == expected:
            return SAME, []
        again, _ = self.run(path, "ipykernel")
        varying = {index for index in expected if again[index] != expected[index]}
        return VARIES if varying else DIFFERENT, differences(expected, actual, varying)


def differences(expected: Outputs, actual: Outputs, varying: set[int]) -> list[str]:
    lines = [f"cells that vary by themselves: {sorted(varying)}"] if varying else []
    for index in sorted(expected.keys() - varying):
        names = f"cell {index} as expected", f"cell {index} on Redoubt"
        diff = difflib.unified_diff(expected[index], actual[index], *names, n=0, lineterm="")
        lines += [without_colours(line)[:DIFF_WIDTH] for line in diff][:DIFF_LINES]
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--redoubt", default=Path(__file__).parents[1] / "build/redoubt", type=Path)
    parser.add_argument("--only", default="", metavar="TEXT", help="only paths that contain TEXT")
    parser.add_argument(
        "--own-folder-only",
        action="store_true",
        help="Redoubt's default policy: a notebook cannot read the rest of FOLDER",
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--kill", action="store_true", help="compare Redoubt with itself, crashed twice on the way"
    )
    modes.add_argument(
        "--run", action="store_true", help="compare `redoubt run` with nbclient on ipykernel"
    )
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    found = sorted(
        path for path in folder.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts
    )
    paths = [path for path in found if arguments.only in str(path)]
    if not paths:
        parser.error(f"there is no such notebook under {folder}")

    verdicts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        redoubt = str(arguments.redoubt.resolve())
        bench = Bench(folder, Path(scratch), redoubt, arguments.own_folder_only, arguments.run)
        for path in paths:
            try:
                verdict, details = (bench.compare_killed if arguments.kill else bench.compare)(path)
            except Exception as error:
                verdict, details = BROKEN, [f"{type(error).__name__}: {error}"]
            verdicts[verdict] += 1
            print(f"{verdict:9} {path.relative_to(folder)}", *details, sep="\n    ", flush=True)
    print(
        ", ".join(
            f"{verdicts[verdict]} {verdict.lower()}"
            for verdict in (SAME, VARIES, ANNOUNCED, DIFFERENT, BROKEN)
        )
    )
    if arguments.kill:
        print(
            f"replayed {bench.seconds_replayed:.1f} s "
            f"of the {bench.seconds_before_kills:.1f} s that ran before the crashes"
        )
    return 1 if verdicts[DIFFERENT] or verdicts[BROKEN] else 0


if __name__ == "__main__":
    sys.exit(main())
