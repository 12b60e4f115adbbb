/* Whatever the notebook, the messages and the repair, what is written is a notebook again. */
#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "kernel/notebook/repair_edits.h"
#include "kernel/runner/widgets.h"
#include "tests/fuzz/fuzz.h"

/* Short enough that nothing in it is nested too deep, also inside a notebook. */
#define MAX_SIZE (JSONTEXT_MAX_DEPTH - 20)

static void require_same_when_read_again(const struct notebook *notebook)
{
    struct error error;
    AUTO_BUFFER text = {0};
    CLEANUP(notebook_free) struct notebook again = {0};
    notebook_append(notebook, &text);
    require(notebook_parse(&again, buffer_slice(&text), &error) == 0);
    require(again.count == notebook->count);
    for (size_t i = 0; i < again.count; i++)
        require(slice_is_same(buffer_slice(&again.cells[i].source),
                              buffer_slice(&notebook->cells[i].source)));
}

static void try_as_notebook(struct slice text)
{
    struct error error;
    CLEANUP(notebook_free) struct notebook notebook = {0};
    if (notebook_parse(&notebook, text, &error) == 0)
        require_same_when_read_again(&notebook);
}

static void take_message(struct notebook *notebook, struct slice content)
{
    static const char *const types[] = {"stream", "clear_output", "execute_result", "display_data",
                                        "error"};
    CLEANUP(widgets_free) struct widgets widgets = {0};
    AUTO_BUFFER state = {0};
    struct slice buffer = SLICE("bytes");
    struct client_message message = {.content = content, .buffers = &buffer, .buffer_count = 1};
    widgets_take_comm(&widgets, &message);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        message.type = types[i];
        widgets_capture(&widgets, &message);
        outputs_update(&notebook->cells[0].outputs, content);
        outputs_take(&notebook->cells[0].outputs, types[i], content);
    }
    notebook->cells[0].count = 1;
    widgets_append_state(&widgets, &state);
    json_edit_set(&notebook->metadata, "widgets", buffer_slice(&state));
}

static void try_as_message_and_repair(struct slice text)
{
    struct error error;
    bool changed = false;
    json_auto_t *record = json_array();
    CLEANUP(notebook_free) struct notebook notebook = {0};
    struct slice one_cell =
        SLICE("{\"nbformat\":4,\"cells\":[{\"cell_type\":\"code\",\"source\":\"1\"}]}");
    require(notebook_parse(&notebook, one_cell, &error) == 0);
    if (jsontext_is_object(text, JSONTEXT_LENIENT))
        take_message(&notebook, text);
    require(repair_edits_apply(&notebook, text, &changed, record, &error) == 0 || !changed);
    require_same_when_read_again(&notebook);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = slice_head((struct slice){(const char *)data, size}, MAX_SIZE);
    try_as_notebook(text);
    try_as_message_and_repair(text);
    return 0;
}
