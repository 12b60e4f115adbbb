"""Sandboxed Python sessions for agent loops, on this machine or on a Ray cluster.

>>> with redoubt.Session(timeout=5) as session:
...     session.run("6 * 7").value
'42'
"""

from redoubt.blocking import Session
from redoubt.blocking import exec as exec  # not in __all__, where it would hide the builtin
from redoubt.blocking_files import Changes, Files
from redoubt.changes import AsyncChanges, Change
from redoubt.cluster import Cluster
from redoubt.errors import RedoubtError, StartError
from redoubt.files import AsyncFiles, FileInfo
from redoubt.policy import Policy
from redoubt.results import (
    CellError,
    CommandResult,
    Context,
    NotebookResult,
    Result,
    Snapshot,
    State,
    Usage,
)
from redoubt.session import AsyncSession

__all__ = [
    "AsyncChanges",
    "AsyncFiles",
    "AsyncSession",
    "CellError",
    "Change",
    "Changes",
    "Cluster",
    "CommandResult",
    "Context",
    "FileInfo",
    "Files",
    "NotebookResult",
    "Policy",
    "RedoubtError",
    "Result",
    "Session",
    "Snapshot",
    "StartError",
    "State",
    "Usage",
]
