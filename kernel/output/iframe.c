#include "kernel/output/iframe.h"

#include "common/embed.h"
#include "sandbox/network/endpoint.h"

EMBED(frame_script, "kernel/output/iframe.js")
EMBED(drawing_script, "kernel/output/drawing.js")

/* docs/outputs.md lists them. */
#define CDNS                                                                                       \
    "https://cdn.jsdelivr.net https://cdnjs.cloudflare.com https://cdn.plot.ly "                   \
    "https://cdn.bokeh.org"

#define SANDBOX "sandbox=\"allow-scripts\""

/* All that runs in the page. It takes only a number, and only from the inner frame. */
#define FIT_HEIGHT                                                                                 \
    "const inner=this.contentWindow[0],fit=e=>{"                                                   \
    "if(!this.isConnected)window.removeEventListener('message',fit);"                              \
    "else if(e.source===inner&amp;&amp;typeof e.data==='number')"                                  \
    "this.style.height=Math.min(e.data,20000)+'px'};"                                              \
    "window.addEventListener('message',fit);inner.postMessage('measure','*')"

/* A policy has no way to name an IPv6 address. */
static void append_sources(const struct strlist *hosts, struct buffer *out)
{
    static const char *const schemes[] = {"http", "https", "ws", "wss"};
    for (size_t i = 0; i < hosts->count; i++) {
        struct slice entry = slice_of(hosts->items[i]);
        struct endpoint endpoint;
        bool is_beneath = slice_skip(&entry, "*.");
        if (!endpoint_parse(&endpoint, entry) || strchr(endpoint.host, ':'))
            continue;
        AUTO_FREE char *place = endpoint_text(&endpoint);
        for (size_t j = 0; j < COUNT_OF(schemes); j++)
            buffer_printf(out, " %s://%s%s%s", schemes[j], is_beneath ? "*." : "", place,
                          endpoint.port ? "" : ":*");
    }
}

/* Single quotes need no second escape within the outer frame's double ones. */
static void append_quoted(struct slice html, struct buffer *out)
{
    size_t start = 0;
    for (size_t i = 0; i < html.size; i++) {
        if (html.data[i] != '&' && html.data[i] != '\'')
            continue;
        buffer_append(out, (struct slice){html.data + start, i - start});
        buffer_append(out, html.data[i] == '&' ? SLICE("&amp;") : SLICE("&#39;"));
        start = i + 1;
    }
    if (start < html.size)
        buffer_append(out, (struct slice){html.data + start, html.size - start});
}

/*
 * A frame's own policy cannot keep it from going to another URL, but its parent's can. So the
 * content has a frame within a frame, and inherits the policy. A page from a CDN would be free of
 * it, which is why those are not among the sources of frames.
 */
static void append_outer_document(struct slice html, const struct strlist *hosts,
                                  struct buffer *out)
{
    buffer_printf(out, "<!DOCTYPE html><meta http-equiv='Content-Security-Policy' content=\""
                       "default-src 'unsafe-inline' 'unsafe-eval' data: blob: " CDNS);
    append_sources(hosts, out);
    buffer_printf(out, "; frame-src data: blob:");
    append_sources(hosts, out);
    buffer_printf(out, "\"><iframe " SANDBOX
                       " style='position:fixed;inset:0;width:100%%;height:100%%;border:0' srcdoc='"
                       "<!DOCTYPE html><style>html,body{height:auto!important}"
                       "body{display:flow-root;margin:0;font:14px system-ui}"
                       "</style><script>");
    append_quoted(embedded_frame_script(), out);
    buffer_printf(out, "</script>");
    append_quoted(html, out);
    buffer_printf(out, "'></iframe>");
}

void iframe_append(struct slice html, const struct strlist *hosts, struct buffer *out)
{
    AUTO_BUFFER outer = {0};
    append_outer_document(html, hosts, &outer);
    buffer_printf(out, "<iframe " SANDBOX " referrerpolicy=\"no-referrer\" "
                       "style=\"display:block;width:100%%;height:300px;border:0;background:white\" "
                       "onload=\"" FIT_HEIGHT "\" srcdoc=\"");
    buffer_append_xml(out, buffer_slice(&outer));
    buffer_printf(out, "\"></iframe>");
}

void iframe_append_drawing(const char *library, struct slice json, const struct strlist *hosts,
                           struct buffer *out)
{
    AUTO_BUFFER html = {0};
    buffer_printf(&html, "<div></div><script>%.*sdraw.%s(document.body.firstChild,",
                  SLICE_ARGS(embedded_drawing_script()), library);
    /* JSON has a < only in strings, where it could end the script. */
    for (struct slice piece; slice_take_until(&json, '<', &piece);) {
        buffer_append(&html, piece);
        if (json.size)
            buffer_append(&html, SLICE("\\u003c"));
    }
    buffer_printf(&html, ")</script>");
    iframe_append(buffer_slice(&html), hosts, out);
}
