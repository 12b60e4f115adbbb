"""The policy as keyword arguments. The program, not this package, judges their values."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from redoubt.errors import StartError
from redoubt.program import Child

AnyPath = str | os.PathLike[str]


class Policy(TypedDict, total=False):
    """The policy flags, with _ for -. Numbers are seconds and bytes, and 0 is no limit."""

    profile: Literal["agent", "notebook", "batch"] | None
    python: AnyPath | None
    backend: Literal["native", "landlock", "podman", "gvisor", "microvm", "wasm"] | None
    image: str | None
    timeout: float | str | None
    memory: int | str | None
    cpus: float | str | None
    pids: int | None
    file_size: int | str | None
    disk: int | str | None
    io: int | str | None
    output: int | str | None
    limits: Literal["auto", "cgroup"] | None
    files: Literal["guarded", "scratch", "ro", "rw", "none"] | None
    active_output: Literal["isolate", "allow", "strip"] | None
    heal: Literal["auto", "suggest", "off"] | None
    save: int | str | None
    checkpoints: Literal["auto", "off"] | None
    on_error: Literal["keep", "rollback"] | None
    session: str | None
    project: AnyPath | None
    mount: Sequence[AnyPath] | None
    env: Mapping[str, str] | Sequence[str] | None
    allow_host: Sequence[str] | None
    publish: Sequence[int] | int | None
    preload: Sequence[str] | None
    gpu: bool | None
    ipython_dir: AnyPath | None


REPEATABLE = ("mount", "env", "allow_host", "publish", "preload")


def _spell_one(name: str, value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if name == "gpu" and isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    raise TypeError(f"{name} cannot be {value!r}")


def _spell_values(name: str, value: object) -> list[str]:
    if name == "env" and isinstance(value, Mapping):
        return [f"{key}={_spell_one(f'env[{key!r}]', each)}" for key, each in value.items()]
    if name in REPEATABLE and isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [text for each in value for text in _spell_values(name, each)]
    return [_spell_one(name, value)]


def spell(policy: Policy) -> list[str]:
    """As flags. None stands for the default."""
    for name in policy.keys() - Policy.__optional_keys__:
        raise TypeError(f"{name!r} is not one of {', '.join(Policy.__annotations__)}")
    return [
        f"--{name.replace('_', '-')}={text}"
        for name, value in policy.items()
        if value is not None
        for text in _spell_values(name, value)
    ]


def is_repeatable(flag: str) -> bool:
    return flag[2:].partition("=")[0].replace("-", "_") in REPEATABLE


def values_of(name: str, flags: Sequence[str]) -> list[str]:
    return [flag.partition("=")[2] for flag in flags if flag.startswith(f"--{name}=")]


@dataclass(frozen=True)
class Resolved:
    flags: list[str]
    """Those of the config file, and then the given ones."""
    limits: dict[str, Any]


def resolve(flags: Sequence[str], folder: str) -> Resolved:
    ending = Child(["policy", "--json", *flags], folder, {}).ended.result()
    if ending.status:
        raise StartError(ending.cause)
    answer = json.loads(ending.output)
    return Resolved(answer["flags"], answer["limits"])
