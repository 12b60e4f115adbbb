"""Working folders as the user sees and changes them from outside a sandbox."""

import inspect
import os
import stat
import subprocess
from pathlib import Path

from harness import redoubt

GUARDED = "--files=guarded"


def contents(top="."):
    """Each file's text, each link's, and None for each folder. It also runs inside sandboxes."""
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (Path(folder, name) for name in folders + files):
            if path.is_symlink():
                value = "-> " + os.readlink(path)
            else:
                value = None if path.is_dir() else path.read_text(errors="replace")
            found[str(path.relative_to(top))] = value
    return found


PRELUDE = f"import os, shutil\nfrom pathlib import Path\n{inspect.getsource(contents)}"


def seen_by(kernel):
    return eval(kernel.ok(f"{PRELUDE}print(ascii(contents()))", store_history=False).stdout)


def fill(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def replace(path, text):
    """Saves as editors do, by a rename."""
    draft = path.with_name(".~" + path.name)
    draft.write_text(text)
    draft.replace(path)


def mode_of(path):
    return stat.S_IMODE(path.lstat().st_mode)


def changes(kernel, *arguments):
    """`redoubt changes`, in the folder of a kernel that the `start` fixture made."""
    env = os.environ | {"XDG_STATE_HOME": str(kernel.state.parent)}
    return redoubt("changes", *arguments, cwd=kernel.folder, env=env)


def beside(start, kernel, *flags, folder="."):
    """Starts a further kernel with the same state, in the same folder or one relative to that."""
    env = {"XDG_STATE_HOME": str(kernel.state.parent)}
    other = start(*flags, cwd=(kernel.folder / folder).resolve(), env=env)
    other.state = kernel.state
    return other


def git(folder, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "safe.directory=*"]
    command = ["git", *identity, *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, files, *init):
    fill(folder, files)
    git(folder, "init", "-q", *init)
    git(folder, "config", "user.name", "A")
    git(folder, "config", "user.email", "a@example.org")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "First")


def listed(done):
    """The lines of `redoubt changes`, with single spaces."""
    assert done.returncode == 0, done.stderr
    return [" ".join(line.split()) for line in done.stdout.splitlines()]


def guarded(user, code, *flags):
    """One session that runs `code` to a good end."""
    result = user.confined(f"{PRELUDE}{code}", GUARDED, *flags)
    assert result.exit_code == 0, result.stderr
    return result
