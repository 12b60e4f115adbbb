"""--active-output strip: nothing reaches a client that a browser would run."""

import json

SHOW = """
from IPython.display import HTML, Javascript, Markdown, SVG, display
class Rich:
    def _repr_html_(self): return '<script>run()</script>'
    def _repr_png_(self): return 'cGljdHVyZQ=='
    def __repr__(self): return 'plain'
display(HTML('<script>run()</script>'), Javascript('run()'), Markdown('<script>run()</script>'))
display(SVG('<svg onload="run()"/>'), display_id='a').update(Rich())
display({'text/html': '<script>run()</script>'}, raw=True)
import ipywidgets; display(ipywidgets.HTML())
from IPython.core import page; page.page({'text/html': 'run()', 'text/plain': 'help'})
Rich()
"""


def everything_but_the_code(result):
    shown = [m["content"] for m in result.messages if m["msg_type"] != "execute_input"]
    return json.dumps([result.content, *shown])


def test_active_outputs_pass_by_default_and_are_stripped_for_agents(kernel, start):
    allowed = kernel.ok(SHOW, user_expressions={"x": "Rich()"})
    assert everything_but_the_code(allowed).count("run()") == 9
    assert "comm_open" in allowed.types

    result = start("--profile=agent").ok(SHOW, user_expressions={"x": "Rich()"})
    assert "run()" not in everything_but_the_code(result)
    assert "comm_open" not in result.types
    assert "(--active-output strip)" in everything_but_the_code(result)
    (value,) = result.of_type("execute_result")
    assert value["data"] == {"text/plain": "plain", "image/png": "cGljdHVyZQ=="}
    assert result.of_type("update_display_data")[0]["transient"] == {"display_id": "a"}
    assert result.content["payload"][0]["data"] == {"text/plain": "help"}
