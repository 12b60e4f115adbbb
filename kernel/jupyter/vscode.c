#include "kernel/jupyter/vscode.h"

#include "common/json/jsontext.h"

#define NOTEBOOK_NAME "__vsc_ipynb_file__"

bool vscode_is_introspection(struct slice code)
{
    static const char *const signs[] = {"__jupyter_exec_background__", ".kernel.do_complete(",
                                        ".kernel.do_inspect(", "_VSCODE_get", "%who_ls"};
    return slice_contains_one_of(code, signs, COUNT_OF(signs));
}

char *vscode_find_notebook(struct slice code)
{
    AUTO_BUFFER source = {0};
    AUTO_BUFFER path = {0};
    if (slice_contains(code, NOTEBOOK_NAME))
        jsontext_append_decoded(&source, code);
    for (struct slice lines = buffer_slice(&source), line; slice_take_line(&lines, &line);) {
        if (!slice_skip(&line, NOTEBOOK_NAME " = "))
            continue;
        line = slice_trim(line, "\"' \r");
        /* It doubles backslashes, and escapes nothing else. */
        for (struct slice next; slice_take(&line, 1, &next); buffer_append(&path, next))
            if (*next.data == '\\')
                slice_skip(&line, "\\");
        return buffer_size(&path) ? alloc_string(buffer_string(&path)) : NULL;
    }
    return NULL;
}
