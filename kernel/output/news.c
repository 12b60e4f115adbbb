#include "kernel/output/news.h"

#include "common/json/jsontree.h"

/* In <code>, so that MathJax leaves the names of files alone. */
#define PLAIN "<code style=\"font:inherit;color:inherit;background:none;white-space:pre-wrap\">"

void news_append_display(struct slice headline, struct slice lines, struct buffer *out)
{
    AUTO_BUFFER html = {0};
    buffer_printf(&html, "<details style=\"opacity:0.75;font-size:0.9em\"><summary>" PLAIN);
    buffer_append_xml(&html, headline);
    buffer_printf(&html, "</code></summary>");
    for (struct slice rest = lines, line; slice_take_line(&rest, &line);) {
        slice_skip(&line, "[redoubt] ");
        buffer_printf(&html, "<div>" PLAIN);
        buffer_append_xml(&html, line);
        buffer_printf(&html, "</code></div>");
    }
    buffer_printf(&html, "</details>");
    jsontree_append_new(out, json_pack("{s:{s:o, s:o}, s:{}}", "data", "text/html",
                                       jsontree_string(buffer_slice(&html)), "text/plain",
                                       jsontree_string(lines), "metadata"));
}
