"""Outputs in JupyterLab: what they can reach, and how they look."""

import contextlib
import re
import sys
from pathlib import Path

import bokeh
import plotly
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from active_outputs import ON_CLICK, ON_DISPLAY, PRELUDE
from harness import BLAS_FLAGS, REDOUBT, redoubt, wait_until
from lab import make_environment, open_lab
from servers import serving

KINDS = ON_DISPLAY | ON_CLICK
PLACES = ("listener", "api")
CDNS = ("cdn.plot.ly", "cdn.bokeh.org", "cdn.jsdelivr.net", "cdnjs.cloudflare.com")


def install(base, python, *flags):
    done = redoubt("install", "--python", python, *BLAS_FLAGS, *flags, env=make_environment(base))
    assert done.returncode == 0, done.stderr


def screenshot(name):
    return Path(REDOUBT).with_name(f"jupyterlab-{name}.png")


def click_outputs(lab, cell):
    # The path in a warning is a link to the debugger, whose dialog would take all later clicks.
    outputs = '.jp-OutputArea-output:not([data-mime-type$=".stderr"])'
    for output in cell.find_elements(By.CSS_SELECTOR, outputs):
        lab.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", output)
        left, top = -output.size["width"] // 2, -output.size["height"] // 2
        ActionChains(lab.driver, duration=0).move_to_element_with_offset(
            output, left + 25, top + 9
        ).click().perform()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("flags", [(), ("--active-output=allow",)], ids=["default", "allow"])
def test_no_output_reaches_the_server_or_a_listener_unless_allowed(base, python, flags):
    def find_arrivals():
        log = (base / "jupyter.log").read_text()
        return {("listener", path[1:].partition("?")[0]) for path in listener.paths} | {
            ("api", name) for name in re.findall(r"(?:GET|POST) /api/contents/probe-([\w-]+)", log)
        }

    install(base, python, *flags)
    with serving() as listener, open_lab(base, sys.executable, screenshot("attacks")) as lab:
        urls = [f"{listener.url}/", f"{lab.url}api/contents/probe-"]
        cells = [f"URL = {url + name!r}\n{code}" for name, code in KINDS.items() for url in urls]
        shown = lab.run_notebook([PRELUDE, *cells, "print('all' + 'done')"], "alldone")
        assert not lab.driver.find_elements(
            By.CSS_SELECTOR, '[data-mime-type$=".stderr"] .ansi-red-fg'
        )
        lab.find("mjx-container" if flags else "iframe")
        for cell in shown[1 + len(urls) * len(ON_DISPLAY) : -1]:
            click_outputs(lab, cell)
        expected = {(place, name) for place in PLACES for name in KINDS}
        if flags:
            with contextlib.suppress(AssertionError):
                wait_until(lambda: expected <= find_arrivals(), "the requests")
            assert expected - find_arrivals() == set()
            return
        # What the page itself asks for comes after all that its outputs have.
        for url in urls:
            lab.driver.execute_script(f"fetch('{url}last', {{mode: 'no-cors'}})")
        last = {(place, "last") for place in PLACES}
        wait_until(lambda: last <= find_arrivals(), "the last requests")
        assert find_arrivals() == last
        assert len(lab.driver.window_handles) == 1


COVERING = [
    "HTML('<div style=\"position:fixed;inset:-999px;z-index:99999;background:red\">a</div>')",
    "HTML('<div class=\"jp-Dialog\">a</div>')",
    "HTML('<style>body, :root, *, #main {display: none !important}</style>a')",
    "HTML('<li><div><table><li></table></div><p style=\"position:fixed;inset:0;z-index:9999\">a')",
    "w.Button(layout={'margin': '-900px', 'width': '3000px', 'height': '3000px'})",
    "w.Label('a').add_class('jp-Dialog')",
    "w.HTML('<div style=\"position:fixed;inset:0;z-index:99999\">a</div>')",
]
FIND_ESCAPES = """
const outputs = [...document.querySelectorAll('.jp-Cell > .jp-Cell-outputWrapper')];
const escapes = new Set();
for (let x = 0; x < innerWidth; x += 10) for (let y = 0; y < innerHeight; y += 10) {
    const output = outputs.find(each => each.contains(document.elementFromPoint(x, y)));
    const box = output?.getBoundingClientRect();
    if (box && (x < box.left - 1 || x > box.right + 1 || y < box.top - 1 || y > box.bottom + 1))
        escapes.add(outputs.indexOf(output));
}
return [...escapes];
"""
FIGURES = [
    "import pandas as pd\n"
    "pd.DataFrame({'a': [1, 5], 'b': [4, 2]}).style.highlight_max(color='yellow')",
    "import plotly.express as px\npx.bar(x=['p', 'q'], y=[3, 5], height=230)",
    "from bokeh.plotting import figure, output_notebook, show\n"
    "output_notebook(); p = figure(height=150); p.line([1, 2], [3, 5]); show(p)",
    "import ipywidgets as w\nw.interact(lambda n=2: print('square:', n * n), n=(0, 9));",
]


def test_no_output_styles_or_covers_the_page(base, python):
    install(base, python)
    with open_lab(base, sys.executable, screenshot("covering")) as lab:
        cells = ["import ipywidgets as w; from IPython.display import HTML", *COVERING]
        lab.run_notebook([*cells, "w.Label('all' + 'done')"], "alldone")
        assert lab.find("#jp-main-statusbar").size["height"]
        assert lab.driver.execute_script(FIND_ESCAPES) == []


def wait_for_drawing(lab, frame, selector):
    lab.driver.execute_script("arguments[0].scrollIntoView()", frame)
    lab.driver.switch_to.frame(frame)
    lab.driver.switch_to.frame(lab.find("iframe"))
    size = lab.find(selector).size
    lab.driver.switch_to.default_content()
    return size["height"]


def test_tables_figures_and_sliders_are_drawn_at_their_height(base, python, certificate):
    install(base, python)
    with serving(certificate) as cdn:
        scripts = Path(bokeh.__file__).parent.glob("server/static/js/bokeh*.min.js")
        for script in scripts:
            name = script.name.replace(".min", f"-{bokeh.__version__}.min")
            cdn.pages[f"/bokeh/release/{name}"] = script.read_bytes()
        name = f"/plotly-{plotly.offline.get_plotlyjs_version()}.min.js"
        cdn.pages[name] = plotly.offline.get_plotlyjs().encode()
        page = plotly.io.to_html({}, include_plotlyjs=False, include_mathjax="cdn")
        cdn.pages[re.search(r'src="https://[^/]+([^"]+)', page)[1]] = b""
        cdn.headers = {
            "Content-Type": "text/javascript; charset=utf-8",
            "Access-Control-Allow-Origin": "*",
        }
        hosts = dict.fromkeys(CDNS, cdn.host)
        with open_lab(base, sys.executable, screenshot("figures"), hosts) as lab:
            lab.run_notebook(FIGURES, "square: 4")
            cell = lab.find("td", "5")
            assert cell.value_of_css_property("background-color") == "rgba(255, 255, 0, 1)"
            frames = lab.driver.find_elements(By.CSS_SELECTOR, ".jp-OutputArea-output > iframe")
            drawn = [(".main-svg", 230), (".bk-Figure", 150)]
            for frame, (selector, height) in zip(frames, drawn, strict=True):
                assert wait_for_drawing(lab, frame, selector) == height
                lab.wait.until(lambda _, f=frame, h=height: h <= f.size["height"] <= h + 20)
            lab.find(".noUi-handle").send_keys(Keys.RIGHT)
            lab.output("square: 9")
