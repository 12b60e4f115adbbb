"""--active-output: what reaches a client of all that a browser would run."""

import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import widgets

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


def test_active_outputs_pass_if_allowed_and_are_stripped_for_agents(start):
    allowed = start("--active-output=allow").ok(SHOW, user_expressions={"x": "Rich()"})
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


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


def unframe(text):
    """The document within the two frames, and the policy that it is under."""
    ((tag, outer),) = Page(text).tags
    (_, meta), (_, inner) = Page(outer["srcdoc"]).tags
    assert (tag, outer["sandbox"], inner["sandbox"]) == ("iframe", "allow-scripts", "allow-scripts")
    return inner["srcdoc"], meta["content"]


def show(kernel, kind, value):
    (output,) = kernel.ok(f"display({{{kind!r}: {value!a}}}, raw=True)").of_type("display_data")
    return output["data"]


def without_scope(text):
    return re.sub(r"</?redoubt-\w+[^>]*>|:where\(\.redoubt-\w+\) |-[0-9a-f]{16}", "", text)


def test_every_way_to_the_page_is_isolated_by_default(kernel):
    result = kernel.ok(SHOW, user_expressions={"x": "Rich()"})
    kernel.ok("get_ipython().enable_html_pager = True\nclass A:\n def _repr_mimebundle_(s): ...")
    kernel.ok("get_ipython().object_inspect_mime = lambda *a, **k: {'text/html': '<embed>run()'}")
    holders = [
        *(m["content"] for m in result.messages if "text/html" in m["content"].get("data", {})),
        result.content["user_expressions"]["x"],
        kernel.ask("inspect_request", code="A", cursor_pos=1).content,
    ]
    assert len(holders) == 9
    for holder in holders:
        assert set(holder["data"]) <= {"text/html", "text/plain", "image/png"}
        assert "run()" in unframe(holder["data"]["text/html"])[0]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("<B>a &amp; b<br/>", "<b>a &amp; b<br></b>"),
        ("<table><td colspan=2>x", '<table><tbody><tr><td colspan="2">x</td></tr></tbody></table>'),
        ("<pre>\n\na</pre><!-- c -->", "<pre>\n\na</pre>"),
        ("<style>#a,b>i{color:red;/*<*/}</style>", "<style>#a,b>i{color:red;}</style>"),
        ("<style>:root{--a:1}</style>", "<style>redoubt-body{--a:1;}</style>"),
        ('<p data-commandlinker-command="a" name=b>', "<p></p>"),
        ("<a href='#part'>a</a>", '<a href="#part">a</a>'),
        (r"C:\Users ", r"C:\<span></span>Users "),
        (r"$\frac{a}{b} \href$", "$\\frac{a}{b} \\\u2060href$"),
        ("<p>a <NA> <dialog open>b</dialog>", "<p>a  b</p>"),
        ("<style>a{content:'R&D<'}</style>", r"<style>a{content:'R\26 D\3c ';}</style>"),
    ],
)
def test_static_html_stays_inline(kernel, given, written):
    assert without_scope(show(kernel, "text/html", given)["text/html"]) == written


@pytest.mark.parametrize(
    "given",
    [
        "<p onclick=a()>'\"&amp;é",
        "<style>+ *{color:red}</style>",
        "<style>a{body:has(&){color:red}}</style>",
        "<style>a{b:url(x)}</style>",
        "<style>a{b:URL( 'x' )}</style>",
        "<style>a{b:'\n}body{c:d}'}</style>",
        "<style>a{b:(]}body{c:d})}</style>",
        "<style>@keyframes a{}</style>",
        "<style>url(",
        "<svg><style\0>a{b:url(x)}",
        "<svg><use href='x.svg#a'/></svg>",
        "<svg><rect fill='url(x)'/></svg>",
        "<math><mi>a</mi></math>",
        "<b>" * 300,
    ],
)
def test_all_other_html_goes_whole_into_a_frame(kernel, given):
    assert unframe(show(kernel, "text/html", given)["text/html"])[0].endswith(given)


def test_html_that_the_parser_cannot_finish_goes_into_a_frame(kernel):
    code = "display({'text/html': '<div>' * 10**6}, raw=True)"
    (output,) = kernel.ok(code).of_type("display_data")
    assert output["data"]["text/html"].startswith("<iframe sandbox")


def test_links_and_frames_reach_only_allowed_hosts(start):
    kernel = start("--allow-host=*.example.org:443", "--allow-host=example.com")
    links = ["https://a.example.org/x", "http://example.com:81/", "http://a.example.org/", "/api"]
    links += ["https://example.com@example.net/", "https://example.net#@example.com/"]
    text = show(kernel, "text/markdown", " ".join(f"[a]({link})" for link in links))["text/html"]
    anchors = [attributes for tag, attributes in Page(text).tags if tag == "a"]
    assert [each.get("href") for each in anchors] == [*links[:2], None, None, None, None]
    assert "--allow-host" in anchors[2]["title"]
    loads, frames = unframe(show(kernel, "text/javascript", "a()")["text/html"])[1].split(";")
    assert {"https://cdn.plot.ly", "https://*.example.org:443"} <= set(loads.split())
    assert "http://example.com:*" in frames
    assert "cdn" not in frames


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("text/markdown", "# A\n**b** `a < 1` $\\alpha_1$"),
        ("text/latex", r"$\displaystyle \left[\begin{matrix}1 & x\\xyz\end{matrix}\right]$"),
        ("application/json", {"a": "<script>"}),
    ],
)
def test_plain_markdown_formulas_and_data_are_unchanged(kernel, kind, value):
    assert show(kernel, kind, value) == {kind: value}


def test_other_markdown_becomes_html_with_its_formulas(kernel):
    shown = show(kernel, "text/markdown", "<u>*a*</u> $a*b*\\\\c$ `$<b>$`")
    assert shown == {"text/html": "<p><u><em>a</em></u> $a*b*\\\\c$ <code>$&lt;b&gt;$</code></p>\n"}


@pytest.mark.parametrize(
    ("given", "part"),
    [
        ("|a|b|\n|-|-|\n|x|$5|\n|y|$6|", "<td>$5</td>"),
        ("~~~\necho $HOME/a_b $PATH\n~~~", "<code>echo $HOME/a_b $PATH\n</code>"),
        ("`$a` *b* `$c`", "<em>b</em>"),
        ("a[^1]\n\n[^1]: the note", "<p>the note"),
    ],
)
def test_markdown_with_a_link_keeps_its_text(kernel, given, part):
    assert part in show(kernel, "text/markdown", f"See https://example.org\n\n{given}")["text/html"]


def test_formulas_anchors_and_backgrounds_still_work(kernel):
    assert show(kernel, "text/latex", r"\(a<b \coloneqq c\)") == {
        "text/latex": r"\(a< b \coloneqq c\)"
    }
    tags = dict(Page(show(kernel, "text/html", '<a href="#x"></a><p id="x">')["text/html"]).tags)
    assert tags["a"]["href"] == "#" + tags["p"]["id"]
    image = show(kernel, "image/svg+xml", '<svg style="position:fixed;background:black"/>')
    assert ElementTree.fromstring(image["image/svg+xml"]).get("style") == "background:black;"


def test_a_type_without_a_rule_is_left_out_with_a_word(kernel):
    for kind in ("application/pdf", "application/geo+json"):
        (text,) = show(kernel, kind, "a").values()
        assert f"{kind} was left out. --active-output allow" in text


def test_an_escaped_key_does_not_get_past(kernel):
    code = r"""
from redoubt_protocol import Frame
from redoubt_worker.protocol import channel
content = rb'{"d\u0061ta": {"text/html": "<embed>"}, "data": {"text\/html": "<embed>"}}'
channel.send(Frame.PUBLISH, 0, channel.join_parts([b"display_data", b"{}", content]))
"""
    (output,) = kernel.ok(code).of_type("display_data")
    assert "<embed>" not in json.dumps(output)


def test_tables_diagrams_and_plots_stay_inline(kernel):
    def shown(code, kind="text/html"):
        outputs = kernel.ok(code).of_type("display_data")
        return next(each["data"][kind] for each in outputs if kind in each["data"])

    table = shown("import pandas; display(pandas.DataFrame({'a': [1]}).style.bar())")
    assert "linear-gradient" in table
    diagram = shown(
        "from sklearn import pipeline, preprocessing, svm\n"
        "steps = preprocessing.StandardScaler(), svm.SVC()\n"
        "display(pipeline.make_pipeline(*steps).fit([[0], [1]], [0, 1]))"
    )
    assert "sk-toggleable" in diagram
    assert "<iframe" not in table + diagram
    plot = shown(
        "%config InlineBackend.figure_formats = ['svg']\n"
        "import matplotlib.pyplot as plt; plt.plot([1]); plt.imshow([[1]]); plt.show()",
        "image/svg+xml",
    )
    ids = {element.get("id") for element in ElementTree.fromstring(plot).iter()}
    assert set() < set(re.findall(r'(?:url\(|href=")#([\w-]+)', plot)) <= ids


def test_a_widget_keeps_its_kind_and_one_with_code_is_replaced(kernel):
    def states(result, kind):
        return [each["data"].get("state", each["data"]) for each in result.of_type(kind)]

    kernel.ok("import ipywidgets as w, traitlets as t; page = w.HTML(); text = w.Text()")
    (state,) = states(kernel.ok("page.value = '<embed>'"), "comm_msg")
    assert unframe(state["value"])[0].endswith("<embed>")
    change = (
        "text.comm.send({'method': 'update', 'state': {'_view_name': 'HTMLView', 'value': '<a'}})"
    )
    assert states(kernel.ok(change), "comm_msg") == [{"value": "<a"}]
    own = kernel.ok("class Own(w.Widget): _model_module = t.Unicode('own').tag(sync=True)\nOwn();")
    (state,) = states(own, "comm_open")
    assert "--active-output allow" in state["value"]
    comm_id = own.of_type("comm_open")[0]["comm_id"]
    again = widgets.send(kernel, "comm_msg", comm_id, {"method": "request_state"})
    assert states(again, "comm_msg") == [state]
