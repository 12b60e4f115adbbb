"""Sandboxed Python sessions for agent loops, on this machine or on a Ray cluster.

>>> with redoubt.Session(timeout=5) as session:
...     session.run("6 * 7").value
'42'
"""

from redoubt.blocking import Session
from redoubt.cluster import Cluster
from redoubt.errors import RedoubtError, StartError
from redoubt.policy import Policy
from redoubt.results import CellError, Context, NotebookResult, Result, Snapshot, State, Usage
from redoubt.session import AsyncSession

__all__ = [
    "AsyncSession",
    "CellError",
    "Cluster",
    "Context",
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
