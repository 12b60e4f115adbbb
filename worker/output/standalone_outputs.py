"""Makes libraries' outputs stand alone, since under `--active-output isolate` no two share a page.

Nothing here is a wall: the kernel checks each output.
"""

import contextlib
import functools
import re
import sys
from collections.abc import Callable
from typing import Any

from IPython.display import publish_display_data

from ..runtime.importing import after_import

_COPY_BUTTON = re.compile(r'<(button|i)\b(?:[^>"]|"[^"]*")*?\sonclick=.*?</\1>', re.S)
_SCRIPT = re.compile(r"<script>.*?</script>", re.S)


def _fit_plotly() -> None:
    """Its "notebook" renderer has plotly.js in each figure, and so works offline."""
    renderers = sys.modules["plotly.io._renderers"].renderers
    renderer = sys.modules["plotly.io._base_renderers"].HtmlRenderer
    for name in ("plotly_mimetype", "jupyterlab", "vscode", "nteract", "notebook_connected"):
        renderers[name] = renderer(connected=True, full_html=True)
    for name in ("notebook", "jupyter"):
        renderers[name] = renderer(connected=False, full_html=True)
    renderers.default = renderers.default.removesuffix("+notebook")  # which looks them up anew


def _fit_bokeh() -> None:
    module = sys.modules["bokeh.io.notebook"]
    chosen: list[Any] = [None]

    def load(resources: Any = None, *unused: object, **ignored: object) -> None:
        chosen[0] = resources

    def show(plot: Any, *unused: object, **ignored: object) -> None:
        embed, resources = sys.modules["bokeh.embed"], sys.modules["bokeh.resources"]
        publish_display_data({"text/html": embed.file_html(plot, chosen[0] or resources.CDN)})

    module.install_notebook_hook("jupyter", load, show, module.show_app, overwrite=True)


def _fit_sklearn() -> None:
    """Its script only picks the theme and copies names, and would put the diagram in a frame."""
    module: Any = sys.modules["sklearn.utils._repr_html.estimator"]
    draw = module.estimator_html_repr

    @functools.wraps(draw)
    def draw_static(estimator: Any) -> str:
        html = _SCRIPT.sub("", _COPY_BUTTON.sub("", draw(estimator)))
        return html.replace('class="sk-top-container', 'class="light sk-top-container', 1)

    module.estimator_html_repr = draw_static


def _attempt(fit: Callable[[], None]) -> None:
    """A version that is built otherwise still has to import."""
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        fit()


def install() -> None:
    for name, fit in [
        ("plotly.io._renderers", _fit_plotly),
        ("bokeh.io", _fit_bokeh),
        ("sklearn.utils._repr_html.estimator", _fit_sklearn),
    ]:
        after_import(name, functools.partial(_attempt, fit))
