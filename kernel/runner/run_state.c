#include "kernel/runner/run_state.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"

#include <stdio.h>

int runner_ask(struct runner *self, const char *type, json_t *content, struct error *error)
{
    AUTO_BUFFER text = {0};
    jsontree_append_new(&text, content);
    return blocking_client_ask(&self->client, type, SLICE("{}"), buffer_slice(&text), error);
}

void runner_say(struct runner *self, const char *format, ...)
{
    char text[4096];
    FORMAT_INTO(text, format);
    progress_hide(&self->progress);
    log_line("%s", text);
}

int runner_save(struct runner *self, struct error *error)
{
    struct notebook *notebook = self->notebook;
    AUTO_BUFFER widgets = {0};
    AUTO_BUFFER contents = {0};
    struct slice language = jsontext_member(buffer_slice(&self->client.info), "language_info");
    if (!self->options->output_file->path)
        return 0;
    if (jsontext_opens_object(language))
        json_edit_set(&notebook->metadata, "language_info", language);
    if (self->widgets.count) {
        widgets_append_state(&self->widgets, &widgets);
        json_edit_set(&notebook->metadata, "widgets", buffer_slice(&widgets));
    }
    notebook_append(notebook, &contents);
    return output_file_write(self->options->output_file, &contents, error);
}

size_t runner_find_cell(const struct runner *self, uint64_t execution)
{
    for (size_t i = 0; i < self->notebook->count; i++)
        if (self->traces[i].status == CELL_STATUS_DONE && self->traces[i].execution == execution)
            return i;
    return SIZE_MAX;
}

void runner_doubt(struct runner *self, const char *format, ...)
{
    char text[400];
    FORMAT_INTO(text, format);
    if (!self->doubt)
        self->doubt = alloc_string(text);
}
