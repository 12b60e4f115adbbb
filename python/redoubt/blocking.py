"""A session for code that does not use asyncio. It also works where a loop is already running."""

from __future__ import annotations

import os
from collections.abc import Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from redoubt import background
from redoubt.blocking_files import Changes, Files
from redoubt.errors import RedoubtError
from redoubt.listener import OnOutput
from redoubt.mapping import list_items
from redoubt.policy import AnyPath, Policy
from redoubt.results import CommandResult, Context, NotebookResult, Result, Snapshot
from redoubt.session import AsyncSession
from redoubt.tools import Tools

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from redoubt.executors import Executor

T = TypeVar("T")


class Session:
    """A sandboxed Python whose variables outlive errors, limits, crashes and its kernel.

    It works in `folder`, by default the current one, under the `agent` profile and the config file
    unless the keywords say otherwise. It starts at once. Calls from several threads take turns,
    and Ctrl-C stops the cell that is waited for. With `resume`, it goes on from where the `session`
    of that name was paused. Cells can call the `tools` by their names; plain ones run on the thread
    that waits for the cell.
    """

    def __init__(
        self,
        *,
        cluster: Executor | None = None,
        folder: AnyPath = ".",
        resume: bool = False,
        tools: Tools | None = None,
        **policy: Unpack[Policy],
    ) -> None:
        self._owner = os.getpid()
        self._session = AsyncSession(
            cluster=cluster, folder=folder, resume=resume, tools=tools, **policy
        )
        self._call(self._session.__aenter__())

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    @property
    def node(self) -> str | None:
        """On a cluster, the address of the node that the kernel is on."""
        return self._session.node

    @property
    def files(self) -> Files:
        return Files(self._session.files, self._call)

    def run(
        self,
        code: str,
        *,
        timeout: float | None = None,
        cell_id: str | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Runs a cell. Its failure is in the result, and raises nothing. See `AsyncSession.run`."""
        return self._call(
            self._session.run(code, timeout=timeout, cell_id=cell_id, on_output=on_output)
        )

    def shell(
        self, command: str, *, timeout: float | None = None, on_output: OnOutput | None = None
    ) -> CommandResult:
        """Runs it in bash, as a cell: in the cells' folder and environment, and with no input."""
        return self._call(self._session.shell(command, timeout=timeout, on_output=on_output))

    def set(self, name: str, value: object) -> None:
        """Binds a copy of a JSON value, bytes, an array, a frame or a series, as a cell does."""
        self._call(self._session.set(name, value))

    def get(self, name: str) -> Any:
        """A copy of such a value. Raises NameError if there is none, TypeError for another."""
        return self._call(self._session.get(name))

    def changes(self) -> Changes:
        """Those that are held under `files="guarded"`, to diff, apply or discard."""
        return Changes(self._call(self._session.changes()), self._call)

    def undo(self, execution: int | None = None) -> Result:
        """Takes back the latest cell that changed anything, or all from that execution on."""
        return self._call(self._session.undo(execution))

    def snapshot(self, name: str | None = None) -> Snapshot:
        """Keeps the variables, threads, files and packages. It replaces one of the same name."""
        return self._call(self._session.snapshot(name))

    def rollback(self, snapshot: Snapshot | str) -> Result:
        """Returns to it. All snapshots stay, also the later ones."""
        return self._call(self._session.rollback(snapshot))

    def delete_snapshot(self, snapshot: Snapshot | str) -> None:
        """Frees its place, its memory and its files."""
        self._call(self._session.delete_snapshot(snapshot))

    def fork(self, n: int = 1, *, reseed: bool = False) -> list[Session]:
        """Starts n sessions from the present state. See `AsyncSession.fork`."""
        forks = []
        for started in self._call(self._session.fork(n, reseed=reseed)):
            forks.append(fork := object.__new__(Session))
            fork._owner, fork._session = self._owner, started
        return forks

    def adopt(self, fork: Session) -> None:
        """Makes the variables and files of a fork this session's. The fork stays open."""
        self._call(self._session.adopt(fork._session if isinstance(fork, Session) else fork))

    def pause(self) -> None:
        """Keeps the state on disk, and ends all processes. The next call goes on from there."""
        self._call(self._session.pause())

    def context(self, budget: int = 4000, *, cell_id: str | None = None) -> Context:
        """The variables, the history and the last error, in at most `budget` characters."""
        return self._call(self._session.context(budget, cell_id=cell_id))

    def interrupt(self) -> None:
        """Raises KeyboardInterrupt in the cell that another thread is running."""
        self._call(self._session.interrupt())

    def close(self) -> None:
        """Ends the kernel, also in the middle of a cell."""
        if os.getpid() == self._owner:
            self._call(self._session.close())

    @staticmethod
    def map(
        snippets: Iterable[str],
        *,
        cluster: Executor | None = None,
        folder: AnyPath = ".",
        parallel: int | None = None,
        progress: bool = True,
        **policy: Unpack[Policy],
    ) -> list[Result]:
        """Runs each snippet in a session of its own, and returns their results in order."""
        return background.wait(
            AsyncSession.map(
                list_items(snippets, policy),
                cluster=cluster,
                folder=folder,
                parallel=parallel,
                progress=progress,
                **policy,
            )
        )

    @staticmethod
    def map_notebooks(
        paths: Iterable[AnyPath],
        *,
        cluster: Executor | None = None,
        parallel: int | None = None,
        progress: bool = True,
        **policy: Unpack[Policy],
    ) -> list[NotebookResult]:
        """Runs each as `redoubt run` does, in its own folder and under the `batch` profile."""
        return background.wait(
            AsyncSession.map_notebooks(
                list_items(paths, policy),
                cluster=cluster,
                parallel=parallel,
                progress=progress,
                **policy,
            )
        )

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        if os.getpid() != self._owner:
            work.close()
            raise RedoubtError("this session is the parent process's; start one in this process")
        return background.wait(work)


def exec(
    code: str, *, cluster: Executor | None = None, folder: AnyPath = ".", **policy: Unpack[Policy]
) -> CommandResult:
    """Runs a script once, in plain Python in a fresh sandbox, as `redoubt exec` does."""
    return background.wait(AsyncSession.exec(code, cluster=cluster, folder=folder, **policy))
