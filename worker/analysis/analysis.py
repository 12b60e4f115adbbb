"""What a cell's code may do to the namespace, read off its syntax tree before it runs."""

import ast
import builtins
import contextlib
import re
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..runtime.warning_filter import ignoring_warnings
from ..values.bytecode import KEYWORD, MAX_TEXT_SIZE, NOTHING, SETS, Usage, usage_of
from . import continuation, known_names
from .known_names import IDENTIFIER

_EXPANSION = re.compile(r"\{([^{}]*)\}|\$(\w+)")
_OPTIONS = re.compile(r"^(\s*-\w+(\s+\d+)?)*\s*")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# Evaluating these runs no code, and so calls no function and changes no object.
_INERT = (
    ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Load, ast.Store, ast.Del, ast.Assign,
    ast.Delete, ast.Pass, ast.arguments, ast.arg, ast.AnnAssign, ast.Global,
)  # fmt: skip


def path_of(node: ast.expr) -> list[str]:
    """Of `a.b[0].c()`: a, b, c. Empty if it does not start with a name."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute):
        return [*head, node.attr] if (head := path_of(node.value)) else []
    if isinstance(node, ast.Subscript):
        return path_of(node.value)
    return path_of(node.func) if isinstance(node, ast.Call) else []


def find_owner(node: ast.expr) -> str | None:
    """Of `a.b[0]`: a. None if there is a call on the way."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _is_plain_path(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)


class Analysis:
    def __init__(self, transform: Callable[[str], str]) -> None:
        # Each with the index of a top-level statement: the first to load it, or surely bind it.
        self.loads: dict[str, int] = {}
        self.binds: dict[str, int] = {}
        self.stores: set[str] = set()  # all that it may bind or delete
        self.usage = NOTHING  # of the functions that it defines
        self.calls: set[str] = set()
        self.magics: set[str] = set()
        self.words: set[str] = set()
        self.texts: set[str] = set()
        self.imports: list[str] = []
        self.settings: list[list[str]] = []  # the paths that it assigns to
        self.commands: list[list[str]] = []  # the paths that it calls for their effect alone
        self.picks: list[tuple[str, str]] = []  # for `a = b.c[0]`: a and b
        self.passed: list[list[str]] = []  # the paths that it gives to calls, or assigns to others
        self.decorators: list[list[str]] = []
        self.bases: list[list[str]] = []  # of the classes that it defines
        # For each call and each assignment to a path: the statement, the path, and which it is.
        self.effects: list[tuple[int, list[str], bool]] = []
        self.changes: dict[str, int] = {}  # the last statement that may change each name
        self.statements: list[ast.stmt] = []
        self.names: list[set[str]] = []  # those that each statement loads
        self.aliases: dict[str, str] = {}  # for the names that it imports, the modules
        self.deletes: set[str] = set()
        self.results: set[int] = set()  # the N of each Out[N]
        self.active: list[int] = []  # the statements that run any code
        self.sees_all = self.lists_all = self.sets_up_shell = self.has_failed = False
        self.has_lambda = False
        self._transform = transform
        self._statement = 0
        self._bound: set[str] = set()
        self._deferred: set[str] = set()
        self._in_class = self._runs_code = self._uses_own = False

    def read(self, source: str, from_line: int = 0) -> None:
        """Code that does not parse does nothing. What cannot be followed may do anything."""
        try:
            with ignoring_warnings():  # IPython shows those about syntax itself
                body = ast.parse(source).body
                for statement in (
                    (continuation.rest_after(body, from_line) or []) if from_line else body
                ):
                    if continuation.is_sure_to_stop(statement):
                        break
                    self._read_top(statement)
        except Exception as error:
            if self.statements or not isinstance(error, (SyntaxError, ValueError)):
                self.give_up()

    def give_up(self) -> None:
        self.has_failed = True
        self._see_all()

    def _see_all(self) -> None:
        self.sees_all = True
        self.active.append(self._statement)

    def _read_top(self, statement: ast.stmt) -> None:
        self._runs_code = self._uses_own = False
        before = set(self._bound)
        self.statements.append(statement)
        self.names.append(set())
        self._visit(statement)
        if self._runs_code:
            self.active.append(self._statement)
            for name in self._deferred - before if self._uses_own else ():
                self.loads.setdefault(name, self._statement)
        for name in self._bound - before:
            self.binds.setdefault(name, self._statement)
        self._statement += 1

    def _load(self, names: Iterable[str]) -> None:
        for name in names:
            self.names[-1].add(name)
            if name in self._bound:
                self._uses_own = True
            else:
                self.loads.setdefault(name, self._statement)

    def _store(self, name: str) -> None:
        self._bound.add(name)
        if not self._in_class:
            self.stores.add(name)
            self.changes[name] = self._statement

    def _note_effect(self, path: list[str], assigns: bool) -> None:
        if path:
            self.effects.append((self._statement, path, assigns))
        if path and assigns:
            self.settings.append(path)
            self.changes[path[0]] = self._statement
            self.sets_up_shell |= path[0] == "get_ipython"

    def _note_passed(self, nodes: list[ast.expr]) -> None:
        """Of `Handler()`, that is the class."""
        for node in nodes:
            is_made = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
            if is_made or _is_plain_path(node):
                self.passed.append(path_of(node))

    def _may_delete(self, name: str) -> None:
        """A deletion shows only if the name has been restored before."""
        self.usage |= Usage(stores=frozenset([name]))

    @contextlib.contextmanager
    def _perhaps(self) -> Iterator[None]:
        """What is bound within is not sure to be afterwards."""
        outer = set(self._bound)
        yield
        self._bound &= outer

    def _visit_all(self, *nodes: ast.AST | None) -> None:
        for node in nodes:
            if node is not None:
                self._visit(node)

    def _visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name):
            self._visit_name(node)
        elif isinstance(node, ast.Constant):
            if type(node.value) is str and len(node.value) < MAX_TEXT_SIZE:
                self.texts.add(node.value)
        elif isinstance(node, (*_FUNCTIONS, ast.Lambda)):
            self._visit_function(node)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            self._visit_import(node)
        else:
            plain_keys = isinstance(node, ast.Dict) and all(
                isinstance(key, ast.Constant) for key in node.keys
            )
            unpacks = isinstance(getattr(node, "ctx", None), ast.Store)
            self._runs_code |= unpacks or not (plain_keys or isinstance(node, _INERT))
            visit = getattr(self, f"_visit_{type(node).__name__}", None)
            if isinstance(node, _COMPREHENSIONS):
                self._visit_comprehension(node)
            elif visit:
                visit(node)
            else:
                self._visit_branches(node)

    def _visit_branches(self, node: ast.AST) -> None:
        """For every node that needs no more. Each block in it may or may not run."""
        for _, value in ast.iter_fields(node):
            items = value if isinstance(value, list) else [value]
            is_block = bool(items) and isinstance(items[0], (ast.stmt, ast.match_case))
            with self._perhaps() if is_block else contextlib.nullcontext():
                for item in items:
                    if isinstance(item, ast.match_case):
                        with self._perhaps():
                            self._visit(item)
                    elif isinstance(item, ast.AST) and not isinstance(item, ast.expr_context):
                        self._visit(item)
        name = getattr(node, "rest", None) or getattr(node, "name", None)
        if isinstance(node, ast.pattern) and name:
            self._store(name)

    def _visit_name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Store):
            self._load([node.id])
            self.words.add(node.id)
        if not isinstance(node.ctx, ast.Load):
            self._store(node.id)
        if isinstance(node.ctx, ast.Del):
            self._bound.discard(node.id)
            self.binds.pop(node.id, None)
            self._may_delete(node.id)
            self.deletes.add(node.id)

    def _note_registrations(self, decorators: list[ast.expr]) -> None:
        for path in map(path_of, decorators):
            self.decorators.append(path)
            self._note_effect(path, assigns=False)

    def _visit_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        decorators = getattr(node, "decorator_list", [])
        self._note_registrations(decorators)
        self._visit_all(*decorators, node.args, getattr(node, "returns", None))
        body = node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)
        usage = NOTHING
        with contextlib.suppress(SyntaxError):
            for inner in compile(ast.Module([body], []), "", "exec", dont_inherit=True).co_consts:
                usage |= usage_of(inner) if type(inner) is types.CodeType else NOTHING
        self.usage |= usage
        self._deferred |= usage.loads
        self._runs_code |= bool(decorators)
        self._uses_own = True
        self.has_lambda |= isinstance(node, ast.Lambda)
        if isinstance(node, _FUNCTIONS):
            self._store(node.name)
            self.passed += [[node.name]] if decorators else []

    def _visit_import(self, node: ast.Import | ast.ImportFrom) -> None:
        base = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
        for alias in node.names:
            self.imports += [*base, ".".join([*base, alias.name])]
            self.words.update(base, [alias.name])
            if alias.name != "*":
                self._store(name := alias.asname or alias.name.partition(".")[0])
                self.aliases[name] = [*base, alias.name][0]
            else:
                self.calls.add("*")

    def _visit_comprehension(self, node: Any) -> None:
        with self._perhaps():
            for generator in node.generators:
                self._visit(generator.iter)
                outer, self._in_class = self._in_class, True  # its targets are its own
                self._visit(generator.target)
                self._in_class = outer
                self._visit_all(*generator.ifs)
            self._visit_all(*(getattr(node, part, None) for part in ("key", "value", "elt")))

    def _visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._note_registrations(node.decorator_list)
        self.bases += map(path_of, node.bases)
        self._visit_all(*node.decorator_list, *node.bases, *node.keywords)
        deferred, outer, self._in_class = set(self._deferred), self._in_class, True
        with self._perhaps():
            self._visit_all(*node.body)
        self._in_class = outer
        self._store(node.name)
        self.passed += [[node.name]] if node.decorator_list else []
        # Defining a class calls none of its methods.
        self._uses_own = bool(deferred) and bool(node.bases or node.decorator_list or node.keywords)

    def _visit_Assign(self, node: ast.Assign) -> None:
        self._visit_all(node.value, *node.targets)
        if not all(isinstance(target, ast.Name) for target in node.targets):
            self._note_passed([node.value])
        if isinstance(node.value, ast.Subscript) and (owner := find_owner(node.value)):
            self.picks += [(t.id, owner) for t in node.targets if isinstance(t, ast.Name)]

    def _visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self._visit_all(node.value, node.annotation, node.target if node.value else None)

    def _visit_AugAssign(self, node: ast.AugAssign) -> None:
        self._load([node.target.id] if isinstance(node.target, ast.Name) else [])
        with self._perhaps():  # it is a new object only for some kinds
            self._visit_all(node.value, node.target)

    def _visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self._visit(node.value)
        self.stores.add(node.target.id)

    def _visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        self._visit(node.iter)
        for block in ([node.target, *node.body], node.orelse):
            with self._perhaps():
                self._visit_all(*block)

    _visit_AsyncFor = _visit_For

    def _visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        with self._perhaps():
            self._visit_all(node.type)
            if node.name:
                self._may_delete(node.name)
                self._store(node.name)
            self._visit_all(*node.body)

    def _visit_Attribute(self, node: ast.Attribute) -> None:
        self.words.add(node.attr)
        self._visit(node.value)
        if not isinstance(node.ctx, ast.Load):
            self.words.add(SETS + node.attr)
            self._note_effect(path_of(node), assigns=True)

    def _visit_Subscript(self, node: ast.Subscript) -> None:
        index = getattr(node.slice, "value", None)
        if getattr(node.value, "id", None) in ("Out", "_oh") and type(index) is int:
            self.results.add(index)
            return
        self._visit_all(node.value, node.slice)
        if not isinstance(node.ctx, ast.Load):
            self._note_effect(path_of(node), assigns=True)

    def _visit_Expr(self, node: ast.Expr) -> None:
        self._visit(node.value)
        if isinstance(node.value, ast.Call):
            self.commands.append(path := path_of(node.value))
            if path and not hasattr(builtins, path[0]):
                passed = [each.id for each in node.value.args if isinstance(each, ast.Name)]
                self.changes |= dict.fromkeys([*path[: len(path) > 1], *passed], self._statement)

    def _visit_Call(self, node: ast.Call) -> None:
        path = path_of(node.func)
        texts = [each.value for each in node.args if isinstance(each, ast.Constant)]
        literal = len(texts) == len(node.args) and all(type(text) is str for text in texts)
        if len(path) == 2 and path[0] == "get_ipython" and literal and self._escape(path[1], texts):
            return
        called = getattr(node.func, "attr", path[0] if path else "")
        self.calls.add(called)
        bare = not node.args and not node.keywords
        self._note_effect(path, assigns=False)
        self.sees_all |= bare and path == ["vars"]
        self.lists_all |= bare and path == ["dir"]
        if path == ["setattr"] and node.args:
            self._note_effect([*path_of(node.args[0]), ""], assigns=True)
        self.words.update(KEYWORD + each.arg for each in node.keywords if each.arg)
        self._note_passed([*node.args, *(each.value for each in node.keywords)])
        self._visit_all(node.func, *node.args, *node.keywords)

    def _escape(self, method: str, texts: list[Any]) -> bool:
        """What IPython has made of a line that starts with % or !."""
        if method in ("system", "getoutput") and texts:
            self._expand(texts[0])
            self.calls.add("Popen" if texts[0].rstrip().endswith("&") else "")
        elif method in ("run_line_magic", "run_cell_magic") and len(texts) > 1:
            self._magic(*texts[:3])
        else:
            return False
        return True

    def _expand(self, line: str) -> None:
        for match in _EXPANSION.finditer(line):
            self._load(IDENTIFIER.findall(match[1] or match[2] or ""))

    def _magic(self, name: str, line: str, body: str = "") -> None:
        self.magics.add(name)
        self._expand(line)
        if name in known_names.CODE_MAGICS:
            self.calls.add("perf_counter" if name == "timeit" else "")
            if name == "capture":
                self.stores.update(IDENTIFIER.findall(line))
            with self._perhaps():
                for code in ("" if name == "capture" else _OPTIONS.sub("", line), body):
                    try:
                        self._visit_all(*ast.parse(self._transform(code)).body)
                    except SyntaxError:
                        self._see_all()
        elif name in known_names.HELP_MAGICS:
            self._load(IDENTIFIER.findall(line))
            self.lists_all |= "*" in line
        elif name in known_names.PLAIN_MAGICS:
            self.stores.update(re.findall(r"--(?:out|err|proc)[ =](\w+)", line))
        else:
            self.lists_all |= name in known_names.LISTING_MAGICS
            self.sets_up_shell |= name in known_names.SETTING_MAGICS
            self.sees_all |= name not in known_names.LISTING_MAGICS | known_names.SETTING_MAGICS
            self.calls.add("*" if name in ("pylab", "aimport") else "")

    def uses_history(self) -> bool:
        """Whether it depends on the numbers of executions, or on the list of them."""
        names, words = self.loads.keys() | self.usage.loads, self.words | self.usage.words
        quoted: set[str] = set()
        if words & known_names.USE_TEXT_AS_NAMES:  # as a magic within a function does too
            quoted.update(*map(IDENTIFIER.findall, self.texts | self.usage.texts))
        return bool(
            self.results
            or (self.magics | quoted) & known_names.HISTORY_MAGICS
            or (words | quoted) & {"execution_count", "history_manager"}
            or any(map(known_names.HISTORY_NAME.fullmatch, names | quoted))
        )

    def only_deletes(self, name: str) -> bool:
        """Whether the first statement that uses the name is a plain `del`."""
        first = self.statements[self.loads[name]] if name in self.loads else None
        return isinstance(first, ast.Delete) and all(type(t) is ast.Name for t in first.targets)

    def forget(self, name: str) -> None:
        """It has been put back as it was."""
        self.binds.pop(name, None)
        self.stores.discard(name)

    def all_usage(self) -> Usage:
        """Of the cell's own code, with that of its functions if it may call them."""
        own = Usage(
            stores=self.usage.stores, words=frozenset(self.words), texts=frozenset(self.texts)
        )
        return own | self.usage if self.active else own
