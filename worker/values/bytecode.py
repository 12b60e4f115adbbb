"""What a function's code does with global names when it is called."""

import dis
import functools
import sys
import types
from dataclasses import dataclass

from .kinds import USER_MODULE, home_of
from .namespace import MODULE

_LOADS = {dis.opmap.get(name) for name in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")}
_STORE, _DELETE = dis.opmap["STORE_GLOBAL"], dis.opmap["DELETE_GLOBAL"]
_IMPORT = dis.opmap["IMPORT_NAME"]
_SETTING = {dis.opmap["STORE_ATTR"], dis.opmap["DELETE_ATTR"]}
# For each operation that loads a local last, the bits of its argument that say which.
_LOCALS = {
    number: 15 if name.count("LOAD_FAST") == 2 else -1
    for name, number in dis.opmap.items()
    if name.startswith("LOAD_FAST")
}
_FOLLOWING = {dis.opmap.get(name) for name in ("LOAD_ATTR", "CACHE", "EXTENDED_ARG")}
# Among the words, before each global that has an attribute set.
ASSIGNS_TO = "="
SETS = "."  # and before each attribute that is set or deleted, other than of `self`
# And before the module and the name of a library's function that a value holds.
HOLDS = "&"
KEYWORD = ","  # and before what may be the name of an argument in a call
MAX_TEXT_SIZE = 2000  # of the strings that are searched for names


def _measure_shifts() -> dict[int, int]:
    """For the operations that keep flags below the index of a name, how many bits those take."""
    module = compile("def f():\n a; b; import c; global d; d = 1; del d", "", "exec")
    code = next(each for each in module.co_consts if type(each) is types.CodeType)
    return {
        each.opcode: (each.arg // code.co_names.index(each.argval)).bit_length() - 1
        for each in dis.get_instructions(code)
        if each.opcode in dis.hasname and each.arg and each.argval != "a"
    }


_SHIFTS = _measure_shifts()


@dataclass(frozen=True)
class Usage:
    loads: frozenset[str] = frozenset()
    stores: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()  # every name in it, attributes too
    texts: frozenset[str] = frozenset()  # its strings

    def __or__(self, other: "Usage") -> "Usage":
        return Usage(
            self.loads | other.loads,
            self.stores | other.stores,
            self.words | other.words,
            self.texts | other.texts,
        )


NOTHING = Usage()


@functools.lru_cache(maxsize=4096)
def usage_of(code: types.CodeType) -> Usage:
    loads, stores, words = set(), set(), set(code.co_names)
    root = None  # the global whose attributes are being followed
    raw, high = code.co_code, 0
    is_method, has_self = code.co_varnames[:1] == ("self",), False
    for operation, low in zip(raw[::2], raw[1::2], strict=True):
        argument, high = high | low, (high | low) << 8 if operation == dis.EXTENDED_ARG else 0
        argument >>= _SHIFTS.get(operation, 0)
        if operation in _LOADS or operation == _DELETE:
            loads.add(code.co_names[argument])
        if operation in (_STORE, _DELETE):
            stores.add(code.co_names[argument])
        if operation == _IMPORT:
            loads.add(MODULE + code.co_names[argument])
        if operation in _SETTING and not has_self:
            words.add(SETS + code.co_names[argument])
        has_self = is_method and operation in _LOCALS and not argument & _LOCALS[operation]
        if operation in _SETTING and root:
            words.add(ASSIGNS_TO + root)
        if operation in _LOADS:
            root = code.co_names[argument]
        elif operation not in _FOLLOWING:
            root = None
    for names in (each for each in code.co_consts if type(each) is tuple):
        words.update(KEYWORD + name for name in names if type(name) is str)
    texts = frozenset(
        each for each in code.co_consts if type(each) is str and len(each) < MAX_TEXT_SIZE
    )
    usage = Usage(frozenset(loads), frozenset(stores), frozenset(words), texts)
    for inner in code.co_consts:
        if type(inner) is types.CodeType:
            usage |= usage_of(inner)
    return usage


def script_globals(function: types.FunctionType) -> dict[str, object]:
    """Those that it uses, if it comes from a script that %run has run. Else nothing."""
    table = function.__globals__
    if home_of(function) != USER_MODULE or table is vars(sys.modules[USER_MODULE]):
        return {}
    usage = usage_of(function.__code__)
    return {name: table[name] for name in sorted(usage.loads | usage.stores) if name in table}
