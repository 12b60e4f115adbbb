#include "kernel/notebook/repair_edits.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"

#define MAX_SHOWN 80

static int refuse_answer(struct slice answer, struct error *error)
{
    AUTO_BUFFER start = {0};
    buffer_append_masked(&start, slice_head(answer, MAX_SHOWN));
    return error_set(error, "the repair command printed %s%s%s in place of JSON like %s",
                     answer.size ? "'" : "nothing", buffer_string(&start),
                     answer.size > MAX_SHOWN ? "...'"
                     : answer.size           ? "'"
                                             : "",
                     "{\"edits\": [{\"cell\": 0, \"source\": \"...\"}]}");
}

static int check_edit(const struct notebook *notebook, struct slice edit, bool *seen,
                      struct error *error)
{
    AUTO_BUFFER source = {0};
    struct slice cell = jsontext_member(edit, "cell");
    uint64_t index = jsontext_count(cell, UINT64_MAX);
    if (!cell.size)
        return error_set(error, "the repair command gave an edit without a \"cell\"");
    if (index >= notebook->count)
        return error_set(error,
                         "the repair command gave an edit to cell %.*s, and the cells are 0 to %zu",
                         SLICE_ARGS(slice_head(cell, MAX_SHOWN)), notebook->count - 1);
    if (seen[index])
        return error_set(error, "the repair command gave two edits to cell %zu", (size_t)index);
    if (!json_edit_append_joined(&source, jsontext_member(edit, "source")))
        return error_set(error, "the repair command gave no text as the \"source\" of cell %zu",
                         (size_t)index);
    seen[index] = true;
    return 0;
}

static void apply_edit(struct notebook *notebook, struct slice edit, bool *changed, json_t *record)
{
    size_t index = jsontext_count(jsontext_member(edit, "cell"), 0);
    struct notebook_cell *cell = &notebook->cells[index];
    AUTO_BUFFER before = cell->source;
    cell->source = (struct buffer){0};
    json_edit_append_joined(&cell->source, jsontext_member(edit, "source"));
    if (slice_is_same(buffer_slice(&cell->source), buffer_slice(&before)))
        return;
    cell->edited = changed[index] = true;
    json_array_append_new(record, json_pack("{s:I, s:o, s:o}", "cell", (json_int_t)index, "before",
                                            jsontree_string(buffer_slice(&before)), "source",
                                            jsontree_string(buffer_slice(&cell->source))));
}

int repair_edits_apply(struct notebook *notebook, struct slice answer, bool *changed,
                       json_t *record, struct error *error)
{
    struct slice edits = jsontext_member(answer, "edits");
    if (!jsontext_is_object(answer, JSONTEXT_NON_FINITE) || !jsontext_opens_array(edits))
        return refuse_answer(answer, error);
    AUTO_FREE bool *seen = alloc_zeroed(notebook->count);
    size_t count = 0;
    struct slice edit;
    for (struct slice rest = jsontext_inside(edits); jsontext_take_item(&rest, &edit); count++)
        if (check_edit(notebook, edit, seen, error) < 0)
            return -EINVAL;
    if (!count)
        return error_set(error, "the repair command has no edits to offer");
    for (struct slice rest = jsontext_inside(edits); jsontext_take_item(&rest, &edit);)
        apply_edit(notebook, edit, changed, record);
    return 0;
}
