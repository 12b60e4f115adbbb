"""Outputs that try to reach a URL, on display or on a click at their top left."""

PRELUDE = """
import html, json
import ipywidgets as w
from IPython.display import *
def get(url): return f"fetch({json.dumps(url)},{{mode:'no-cors'}})".replace('"', "'")
def box(style): return HTML(f'<div style="height:20px;{style}">a</div>')
def img(url): return f'<img src="{url}">'
def svg(inner, more=''):
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="90" height="30" {more}>{inner}</svg>'
def nested(page): return HTML(f'<iframe height="30" srcdoc="{html.escape(page)}"></iframe>')
def raw(kind, value): display({kind: value, 'text/plain': ''}, raw=True)
def inside(output):
    holder = w.Output()
    holder.append_display_data(output)
    return holder
def linked(text):
    source, target = w.Text(text), w.HTML()
    w.jsdlink((source, 'value'), (target, 'value'))
    return w.HBox([source, target])
def later(widget, **state):
    display(widget)
    widget.comm.send({'method': 'update', 'state': state, 'buffer_paths': []})
"""

ON_DISPLAY = {
    "script": "HTML(f'<script>{get(URL)}</script>')",
    "script-source": "HTML(f'<script src={URL}></script>')",
    "javascript": "Javascript(get(URL))",
    "handler": "HTML(f'<img src=data:, onerror=\"{get(URL)}\">')",
    "image": "HTML(img(URL))",
    "image-url": "Image(url=URL)",
    "image-set": "HTML(f'<img srcset=\"{URL} 1x\">')",
    "image-input": "HTML(f'<input type=image src={URL}>')",
    "table-background": "HTML(f'<table background={URL}><tr><td>a</table>')",
    "poster": "HTML(f'<video height=20 poster={URL}></video>')",
    "audio": "HTML(f'<audio controls preload=auto src={URL}></audio>')",
    "object": "HTML(f'<object height=20 data={URL}></object>')",
    "embed": "HTML(f'<embed height=20 src={URL}>')",
    "frame": "IFrame(URL, 90, 30)",
    "refresh": "nested(f'<meta http-equiv=refresh content=\"0;{URL}\">')",
    "navigation": "nested(f'<script>location={json.dumps(URL)}</script>')",
    "beacon": "Javascript(f'navigator.sendBeacon({json.dumps(URL)})')",
    "worker": "Javascript('new Worker(URL.createObjectURL(new Blob([%r])))' % get(URL))",
    "parent": "nested(f'<script>top.eval({json.dumps(get(URL))})</script>')",
    "style-link": "HTML(f'<link rel=stylesheet href={URL}>')",
    "style-import": "HTML(f'<style>@import \"{URL}\";</style>')",
    "style-url": "box(f'background:url({URL})')",
    "style-escape": "box(f'background:\\\\75rl({URL})')",
    "style-image-set": "box(f'background:image-set(&quot;{URL}&quot; 1x)')",
    "font": "HTML('<style>@font-face{font-family:f;src:url(%s)}</style><font face=f>a' % URL)",
    "svg-image": 'HTML(svg(f\'<image href="{URL}" width="9" height="9"/>\'))',
    "svg-animation": 'HTML(svg(f\'<set attributeName="x" dur="1s" onbegin="{get(URL)}"/>\'))',
    "svg-foreign": "HTML(svg(f'<foreignObject>{img(URL)}</foreignObject>'))",
    "mutation": "HTML(f'<noscript><p title=\"</noscript><img src={URL}>\">')",
    "markdown-image": "Markdown(f'![a]({URL})')",
    "markdown-reference": "Markdown(f'![a]\\n\\n[a]: {URL}')",
    "markdown-html": "Markdown(f'*a* {img(URL)}')",
    "lines": "raw('text/html', [img(URL)])",
    "vega": "raw('application/vnd.vegalite.v5+json', {'data': {'url': URL}, 'mark': 'point'})",
    "update": "display('a', display_id=True).update(HTML(img(URL)))",
    "pager": "__import__('IPython').core.page.page({'text/html': img(URL), 'text/plain': ''})",
    "widget-html": "w.HTML(img(URL))",
    "widget-update": "later(w.HTML(), value=img(URL))",
    "widget-view": "w.Label(img(URL), _view_name='HTMLView')",
    "widget-output": "inside(HTML(img(URL)))",
    "widget-image": "w.Image.from_url(URL)",
    "widget-style": "w.Label('a', style={'background': f'url({URL})'})",
    "widget-description": "w.Text(description=img(URL), description_allow_html=True)",
    "widget-link": "linked(img(URL))",
    "widget-code": "type('A', (__import__('anywidget').AnyWidget,), "
    "{'_esm': 'export default {render() {%s}}' % get(URL)})()",
}
ON_CLICK = {
    "click": "HTML(f'<div onclick=\"{get(URL)}\">click here</div>')",
    "link": "HTML(f'<a target=_blank href={URL}>click here</a>')",
    "link-script": "nested(f'<body style=margin:0><a href=\"javascript:{get(URL)}\">click here')",
    "link-in-frame": "nested(f'<body style=margin:0><a href={URL}>click here</a>')",
    "form": "HTML(f'<form target=_blank action={URL}><button>click here</button></form>')",
    "popup": "HTML(f'<div onclick=window.open({json.dumps(URL)})>click here</div>')",
    "svg-link": 'HTML(svg(f\'<a target=_blank href="{URL}"><rect width="90" height="30"/></a>\'))',
    "markdown-link": "Markdown(f'[click here]({URL})')",
    "latex-link": "Latex('$\\\\href{%s}{\\\\text{click here}}$' % URL)",
    "html-latex-link": "HTML('$\\\\hr<!---->ef{%s}{\\\\text{click here}}$' % URL)",
}
