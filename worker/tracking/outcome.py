"""What is found out about one execution."""

from dataclasses import dataclass, field

from ..analysis.read_set import ReadSet
from ..protocol.encoding import Json
from ..values.value_cache import ValueInfo
from .audit import Observation
from .libraries import Calls


@dataclass(eq=False, repr=False)
class Company:
    """Of the requests that have run beside an execution."""

    has_run: bool = False  # one that may have changed something
    goes_on: bool = False
    reported: set[str] = field(default_factory=set)  # the keys that they have said to be written
    changing: set[str] = field(default_factory=set)  # those that they may still be writing


@dataclass(eq=False, repr=False)
class Ending:
    options: Json
    seconds: float
    completed: int  # top-level statements that ran to their end
    failed: bool = False
    interrupted: bool = False
    lacked: str | None = None  # the name of a NameError
    results: list[int] = field(default_factory=list)
    got_password: bool = False
    stopped_at: int = 0  # the line of a `%redoubt` that acts
    company: Company = field(default_factory=Company)


@dataclass(eq=False, repr=False)
class Outcome:
    """What one execution has done, as it is found out."""

    found: ReadSet
    ending: Ending
    seen: Observation
    facts: dict[str, ValueInfo | None] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    exposed: set[str] = field(default_factory=set)  # the keys that the code has had at hand
    written: set[str] = field(default_factory=set)
    groups: list[set[str]] = field(default_factory=list)
    # Each by a key that has not been looked at, and whether its others may have changed.
    large_groups: dict[str, bool] = field(default_factory=dict)
    calls: Calls = field(default_factory=Calls)
    secret: bool = False
    tied: bool = False  # whether it had a file or a connection at hand
    has_background: bool = False
    cause: str = ""  # why a replay need not give the same

    @property
    def is_unrepeatable(self) -> bool:
        """Or may become so, since files change."""
        return bool(self.cause or self.seen.accesses)

    @property
    def is_slow(self) -> bool:
        return bool(self.ending.seconds > self.ending.options["slow"])
