"""The figures that pyplot has open, which `plt.plot` draws on without naming them.

The inline back end closes them after each cell. Under another they are a value like any other.
"""

import ast
import re
import sys
from collections.abc import Iterable
from typing import Any

from .kinds import loaded

Figures = dict[int, Any]  # by number, the current one last

_CLOSES_ALL = re.compile(r"([\w.]+\.)?close\((fig=)?'all'\)")
_DRAWS = re.compile("plot|hist|draw|Display|dendrogram|scatter_matrix|curves|coordinates|radviz")
# They draw only by calls with such a word.
_SELDOM_DRAW = {
    *("IPython", "PIL", "duckdb", "numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn"),
    *("torch", "tqdm", *sys.stdlib_module_names),
}


def _find_registry() -> Any:
    return loaded("matplotlib._pylab_helpers", "Gcf")


def list_open() -> Figures:
    managers = registry.figs.copy() if (registry := _find_registry()) else {}
    return {number: manager.canvas.figure for number, manager in managers.items()}


def set_open(figures: Figures) -> None:
    """A figure that has been loaded from a pickle has got a manager, but with a new number."""
    if registry := _find_registry():
        registry.figs.clear()
        for number, figure in figures.items():
            figure.canvas.manager.num = number
            registry._set_new_active_manager(figure.canvas.manager)


def may_be_drawn_on(libraries: set[str], words: Iterable[str]) -> bool:
    return not libraries <= _SELDOM_DRAW or any(map(_DRAWS.search, words))


def closes_all_first(statements: list[ast.stmt]) -> bool:
    """Only then does it not matter which were open: a new one takes its number from them."""
    rest = [each for each in statements if not isinstance(each, (ast.Import, ast.ImportFrom))]
    return bool(rest and _CLOSES_ALL.fullmatch(ast.unparse(rest[0])))
