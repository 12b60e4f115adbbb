#include "kernel/context/overview.h"

#include "common/json/jsontree.h"
#include "kernel/history/graph_svg.h"
#include "kernel/history/previous_session.h"
#include "kernel/history/staleness.h"
#include "kernel/planning/undo_plan.h"

#define MAX_ITEMS 1000

json_t *overview_name_cell(const struct execution *execution)
{
    AUTO_FREE char *quoted = alloc_format("\"%.*s\"", SLICE_ARGS(execution->event.cell));
    return execution->event.cell.size ? json_loads(quoted, JSON_DECODE_ANY, NULL) : NULL;
}

static json_t *list_needs(const struct history *history, const struct execution *execution)
{
    AUTO_INDEXES cells = {0};
    json_t *needs = json_array();
    FOR_RANGE (i, execution->inputs) {
        const struct input *input = &history->inputs[i];
        /* That two cells use one library does not make one depend on the other. */
        uint32_t version = input->version && history->keys[input->key].kind == KEY_NAME
                               ? history_last_change(history, input->version)
                               : 0;
        while (version &&
               !history_ran_code(&history->executions[history->versions[version].execution]))
            version = history->versions[version].previous;
        const struct execution *maker = &history->executions[history->versions[version].execution];
        if (!version || maker->cell == execution->cell || indexes_contain(&cells, maker->cell))
            continue;
        indexes_add(&cells, maker->cell);
        json_array_append_new(needs, overview_name_cell(maker));
    }
    return needs;
}

/* The latest execution of each. */
static json_t *list_cells(const struct history *history)
{
    json_t *cells = json_array();
    for (uint32_t i = history->count; i-- > history->epoch && json_array_size(cells) < MAX_ITEMS;) {
        const struct execution *execution = &history->executions[i];
        if (!history_is_numbered(execution) || history_latest_of_cell(history, i) != i ||
            !execution->cell || history->cells[execution->cell].deleted)
            continue;
        AUTO_BUFFER title = {0};
        graph_svg_append_title(execution, &title);
        json_array_insert_new(
            cells, 0,
            json_pack("{s:o, s:I, s:o, s:s, s:o}", "id", overview_name_cell(execution), "execution",
                      (json_int_t)execution->event.count, "title",
                      jsontree_string(buffer_slice(&title)), "status", graph_svg_status(history, i),
                      "needs", list_needs(history, execution)));
    }
    return cells;
}

static bool is_lost(const struct key *key)
{
    return key->lost;
}

static json_t *list_names(const struct history *history, bool (*test)(const struct key *))
{
    json_t *names = json_array();
    for (uint32_t i = 1; i < history->key_count && json_array_size(names) < MAX_ITEMS; i++)
        if (history->keys[i].kind == KEY_NAME && test(&history->keys[i]))
            json_array_append_new(names, jsontree_string(slice_of(history->keys[i].name)));
    return names;
}

json_t *overview_make(const struct history *history)
{
    AUTO_INDEXES executions = {0};
    json_t *stale = json_array();
    json_t *snapshots = json_array();
    staleness_list_cells(history, &executions);
    for (size_t i = 0; i < executions.count; i++)
        json_array_append_new(stale, overview_name_cell(&history->executions[executions.items[i]]));
    for (uint32_t i = 0; i < history->snapshot_count; i++)
        json_array_append_new(snapshots, jsontree_string(slice_of(history->snapshots[i].name)));
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:b}", "cells", list_cells(history), "stale_cells",
                     stale, "lost", list_names(history, is_lost), "offered",
                     list_names(history, previous_session_offers), "snapshots", snapshots,
                     "can_undo", undo_plan_find_latest(history) != 0);
}
