"""Without a checkpoint, what cells have left in a known library comes back too."""

import pytest

pytestmark = pytest.mark.no_checkpoints

DRAWS = "__import__('os').urandom(1)"  # so that the cell's values are saved
NETLOC = "'zz' in __import__('urllib.parse').parse.uses_netloc"
FIRST_DRAW = "ctypes.CDLL(None).rand() == 590011675"  # glibc's, after srand(5)
SEVEN = "yaml.full_load('!n x')", "7"
AGG = "import matplotlib, os; matplotlib.use('Agg'); import matplotlib.pyplot as plt"


def check(kernel, cells, use, expected):
    for cell in cells:
        kernel.ok(cell) if cell else kernel.crash()
    kernel.crash()
    assert kernel.value(use) == expected


@pytest.mark.parametrize(
    "cells, use, expected",
    [
        (["import yaml\nyaml.add_constructor('!n', lambda *_: 7)"], *SEVEN),
        (["import yaml", "_ = [yaml.add_constructor(t, lambda *_: 7) for t in ['!n']]"], *SEVEN),
        (
            ["import yaml\ndef f(): yaml.FullLoader.add_constructor('!n', lambda *_: 7)\nf()"],
            *SEVEN,
        ),
        (
            ["import yaml", "class P(yaml.YAMLObject): yaml_tag = '!p'"],
            "type(yaml.full_load('!p {a: 1}')).__name__",
            "'P'",
        ),
        (
            ["from email import charset\ncharset.add_alias('mine', 'utf-8')"],
            "charset.Charset('mine')",
            "utf-8",
        ),
        (["import csv; f = csv.field_size_limit", "old = f(77)"], "csv.field_size_limit()", "77"),
        (
            ["import csv; t = {'f': csv.field_size_limit}", "t['f'](77);"],
            "csv.field_size_limit()",
            "77",
        ),
        (
            ["import csv, functools; add = functools.partial(csv.register_dialect)", "add('x')"],
            "'x' in csv.list_dialects()",
            "True",
        ),
        (["import csv", "getattr(csv, 'field_size_limit')(77)"], "csv.field_size_limit()", "77"),
        (
            ["import csv; from csv import register_dialect as add\ndef f(): add('x')", "f()"],
            "'x' in csv.list_dialects()",
            "True",
        ),
        (
            ["import scipy.special as special", "special.seterr(all='raise')"],
            "special.geterr()['singular']",
            "'raise'",
        ),
    ],
)
def test_a_call_counts_whatever_it_is_named(start, cells, use, expected):
    check(start(), cells, use, expected)


@pytest.mark.parametrize(
    "cells, use",
    [
        (
            ["import os; cpu = min(os.sched_getaffinity(0))", "os.sched_setaffinity(0, [cpu])"],
            "os.sched_getaffinity(0) == {cpu}",
        ),
        (["import ctypes", "ctypes.CDLL(None).srand(5)"], FIRST_DRAW),
        (["import ctypes; libc = ctypes.CDLL(None)", "libc.srand(5)", "del libc"], FIRST_DRAW),
        (
            ["import asyncio; loop = asyncio.get_event_loop()", "loop.set_debug(True)"],
            "asyncio.get_event_loop().get_debug()",
        ),
        (
            ["import decimal", "x = decimal.Decimal(1) / 3"],
            "decimal.getcontext().flags[decimal.Inexact]",
        ),
        (
            ["import logging; logging.root.addFilter(bool)", "logging.root.removeFilter(bool)"],
            "logging.root.filters == []",
        ),
        (
            [
                "import logging\ndef f(): log = logging.getLogger('a'); log.propagate = False",
                "x = f()\nimport wave",
            ],
            "not logging.getLogger('a').propagate",
        ),
        (
            ["import logging, multiprocessing", "x = multiprocessing.log_to_stderr(50).name"],
            "logging.getLogger(x).level == 50",
        ),
        (
            ["import logging", f"logging.warning({DRAWS})", "logging.basicConfig(level=10)"],
            "logging.root.level == 30 and len(logging.root.handlers) == 1",
        ),
        (
            ["import sys, types\ndef f(n): sys.modules[n] = types.ModuleType(n)", "f('zz')"],
            "'zz' in sys.modules",
        ),
        (
            ["import joblib", "c = joblib.parallel_backend('threading', 3)"],
            "joblib.effective_n_jobs(None) == 3",
        ),
        (
            ["import scipy.special as s", "e = s.errstate(all='raise'); e.__enter__()"],
            "s.geterr()['singular'] == 'raise'",
        ),
        (
            ["import sqlite3", "sqlite3.connect('').execute('pragma soft_heap_limit=99').close()"],
            "sqlite3.connect('').execute('pragma soft_heap_limit').fetchone() == (99,)",
        ),
        (
            [
                "import logging, sys; logging.basicConfig(format='%(msg)s')",
                "def f():\n  for h in logging.getLogger().handlers: h.setStream(sys.stdout)",
                "f()",
            ],
            "logging.root.handlers[0].stream is sys.stdout",
        ),
        (
            [
                "import matplotlib.cm\ndef f(): c = matplotlib.cm.viridis; c.set_bad('red')",
                "f()",
            ],
            "bool(matplotlib.cm.viridis.get_bad()[0])",
        ),
        (
            [
                "import pandas as pd",
                "def f(m): m.api.extensions.register_series_accessor('z')(len)",
                "f(pd)",
            ],
            "hasattr(pd.Series, 'z')",
        ),
        (
            [
                "from logging import NullHandler, getLogger",
                "def f(): log = getLogger('a'); log.handlers = [NullHandler()]",
                "f()",
            ],
            "len(getLogger('a').handlers) == 1",
        ),
        (["import rich", "rich.reconfigure(width=33)"], "rich.get_console().width == 33"),
    ],
)
def test_a_setting_counts_whatever_has_set_it(start, cells, use):
    check(start(), cells, use, "True")


@pytest.mark.parametrize(
    "cells, use",
    [
        (["import math\ndef f(m): m.pi = 3", "f(math)"], "math.pi == 3"),
        (["import math\ndef f(m): del m.pi", "f(math)"], "not hasattr(math, 'pi')"),
        (["def f():\n  import math as m\n  m.pi = 3", "f()"], "__import__('math').pi == 3"),
        (
            ["import json; a = [[json.JSONDecoder]]\ndef f():\n  for (c,) in a: c.z = 1", "f()"],
            "json.JSONDecoder.z == 1",
        ),
        (["import sys, json\ndef f(n): sys.modules[n].z = 1", "f('json')"], "json.z == 1"),
        (["import math", "vars(math)['pi'] = 3"], "math.pi == 3"),
        (["import math\ndef f(n): setattr(math, 'p' + n, 3)", "f('i')"], "math.pi == 3"),
        (
            ["import math; from unittest import mock", "mock.patch.object(math, 'pi', 3).start()"],
            "math.pi == 3",
        ),
        (
            ["import json\ndef f(c): c.item_separator = ';'", "f(json.JSONEncoder)"],
            "json.JSONEncoder.item_separator == ';'",
        ),
        (["import pandas as pd; d = pd.DataFrame()", "type(d).mine = 1"], "pd.DataFrame.mine == 1"),
        (
            [
                "import pandas as pd\ndef add(c): return lambda f: setattr(c, f.__name__, f)",
                "@add(pd.Series)\ndef __repr__(self): return 'mine'",
            ],
            "repr(pd.Series([1])) == 'mine'",
        ),
    ],
)
def test_a_patch_counts_by_whatever_way_it_is_made(start, cells, use):
    check(start(), cells, use, "True")


@pytest.mark.parametrize(
    "setup, first_use, look",
    [
        ("from rich import print", "print('a')", "print"),
        ("import tempfile\nclass A: pass", "A().tempdir = tempfile.mkdtemp()", "tempfile.mkdtemp"),
        ("import matplotlib.pyplot as plt", "plt.plot([1]); vars(plt.gca())", "plt.plot"),
        ("import pandas as pd, logging", "pd.Series([1]).plot()", "logging.info, pd.Series"),
        (
            "import logging; logging.root.addHandler(logging.FileHandler('a.log', delay=True))",
            "logging.warning('a')",
            "logging.info",
        ),
        (
            "import copy, sys, tqdm, json\nclass A:\n  def f(s): vars(s).update(monitor=1)",
            "A().f(); copy.copy(json.JSONEncoder()); list(tqdm.tqdm([1], file=sys.stderr))",
            "json.dumps, tqdm.tqdm, sys.exit",
        ),
    ],
)
def test_what_a_library_sets_up_at_its_first_use_does_not_lose_it(start, setup, first_use, look):
    check(start(), [setup, f"{first_use}; x = {DRAWS}"], f"all(map(callable, [{look}]))", "True")


def test_a_cells_own_error_is_no_patch_of_sys(start):
    kernel = start()
    kernel.ok("import sys\nclass E(Exception): pass")
    assert kernel.run(f"raise E(vars(E), sys.argv, {DRAWS})").ename == "E"
    check(kernel, [], "callable(sys.exit)", "True")


def test_an_undo_takes_back_the_handler_that_a_first_warning_has_made(start):
    kernel = start()
    for cell in ("import logging", "logging.warning('a')", "%redoubt undo"):
        kernel.ok(cell)
    assert kernel.value("logging.root.handlers") == "[]"


@pytest.mark.parametrize(
    "cells, use",
    [
        (["from urllib.parse import uses_netloc", "uses_netloc.append('zz')"], NETLOC),
        (["import urllib.parse as u; c = {'t': u.uses_netloc}", "c['t'] += ['zz']"], NETLOC),
        ([f"import urllib.parse as u; t = u.uses_netloc; {DRAWS}", None, "t += ['zz']"], NETLOC),
        (["import sys; from sys import argv", "argv.append('a')"], "sys.argv[-1] == 'a'"),
        (
            ["import json; e = json._default_encoder", "e.sort_keys = True"],
            "json.dumps({'b': 1, 'a': 1})[2] == 'a'",
        ),
        (
            ["import decimal", "c = decimal.DefaultContext; c.prec = 5"],
            "decimal.DefaultContext.prec == 5",
        ),
        (
            [
                "import logging; h = logging.NullHandler(); logging.getLogger('a').addHandler(h)",
                "h.setLevel(40)",
            ],
            "logging.getLogger('a').handlers[0].level == 40",
        ),
        (
            ["import json; d = {}", "json.mine = d", "d['a'] = 1"],
            "json.mine is d and d == {'a': 1}",
        ),
    ],
)
def test_a_change_to_its_object_counts_under_any_name(start, cells, use):
    check(start(), cells, use, "True")


@pytest.mark.parametrize(
    "setup, look",
    [
        (
            "b = io.StringIO(); logging.basicConfig(stream=b, format='%(msg)s')",
            "b.getvalue().split()",
        ),
        (
            "b = io.StringIO(); h = logging.StreamHandler(b)\nlogging.root.addHandler(h)",
            "b.getvalue().split()",
        ),
        (
            "class H(logging.Handler):\n  def emit(self, r): seen.append(r.msg)\n"
            "seen = []; logging.root.addHandler(H())",
            "seen",
        ),
        (
            "class H(logging.Handler):\n  def emit(self, r): self.seen.append(r.msg)\n"
            "h = H(); h.seen = []; logging.root.addHandler(h)",
            "h.seen",
        ),
    ],
)
def test_what_a_library_has_written_to_a_cells_object_comes_back(start, setup, look):
    cells = "import io, logging", setup, "logging.warning('a')", None, "logging.warning('b')"
    kernel = start()
    check(kernel, cells, look, "['a', 'b']")
    kernel.ok("import os; logging.warning(os.urandom(16).hex())")
    kernel.crash()
    assert kernel.run(look).ename == "StateLost"


def test_a_list_that_is_only_made_beside_a_setter_is_not_the_librarys(start):
    setup = "import logging, os; logging.basicConfig(); rows = []\ndef add(row): rows.append(row)"
    check(start(), [setup, "add(os.urandom(1))"], "len(rows), logging.INFO", "(1, 20)")


def test_nor_is_an_item_of_what_a_library_gives_back(start):
    cells = "import heapq, os; rows = [[1]]", "a = heapq.nlargest(1, rows)[0]"
    check(
        start(),
        [*cells, "a.append(os.urandom(9))"],
        "len(rows[0]), heapq.nlargest(1, [2])",
        "(2, [2])",
    )


def test_a_method_of_a_new_value_is_no_setter(start):
    code = "import os, pandas as pd\nd = pd.DataFrame({'a': [os.urandom(2)]}).set_index('a')"
    check(start(), [code], "len(d), len(pd.Series([1]))", "(1, 1)")


@pytest.mark.parametrize(
    "cells, use, expected",
    [
        (
            ["fig, ax = plt.subplots()", "ax.plot([1, 2])", "plt.title('x')"],
            "len(plt.gca().lines), ax.get_title(), plt.gcf() is fig",
            "(1, 'x', True)",
        ),
        (
            ["plt.figure(7); plt.plot([*os.urandom(2)]); plt.figure(3); plt.figure(7)"],
            "plt.get_fignums(), plt.gcf().number, len(plt.gca().lines)",
            "([3, 7], 7, 1)",
        ),
        (
            [
                "import pandas as pd; plt.plot([1]); x = 1",
                "plt.close()",
                "plt.plot([2]); s = pd.Series([1])",
                "s.plot()",
            ],
            "x, len(plt.gca().lines)",
            "(1, 2)",
        ),
    ],
)
def test_pyplot_goes_on_with_its_open_figures(start, cells, use, expected):
    check(start(), [AGG, *cells], use, expected)


def test_open_figures_that_are_lost_are_refused_until_closed(start):
    kernel = start("--save=off")
    kernel.ok(AGG)
    kernel.ok("plt.plot([*os.urandom(16)]);")
    kernel.crash()
    for code in ("plt.savefig('a.png'); plt.close('all')", "plt.figure(1).axes", "plt.close()"):
        result = kernel.run(code)
        assert result.ename == "StateLost"
        assert result.evalue.startswith("pyplot's open figures could not be restored: execution 2")
    kernel.ok('plt.close("all")')
    assert kernel.value("len(plt.plot([1])[0].axes.lines)") == "1"


@pytest.mark.parametrize("size", [5000, 3_000_000])
def test_a_list_among_the_strings_of_a_large_array_is_still_shared(start, size):
    cells = f"import numpy as np; a = np.full({size}, 'x', object); t = [1]", "a[1234] = t"
    check(start(), [*cells, "t.append(2)"], "a[1234], a[1234] is t", "([1, 2], True)")


@pytest.mark.parametrize("size", [5, 5000])
def test_and_one_in_a_field_of_a_structured_array(start, size):
    make = f"import numpy as np; a = np.zeros({size}, [('i', 'i8'), ('s', [('o', 'O')])]); t = [1]"
    cells = make, "a['s']['o'][1] = t", "t.append(2)"
    check(start(), cells, "a['s']['o'][1], a['s']['o'][1] is t", "([1, 2], True)")
