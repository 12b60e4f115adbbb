/* The journal's reader, and all that works on the history that it gives. */
#include "kernel/history/graph_svg.h"
#include "kernel/history/staleness.h"
#include "kernel/journal/journal_format.h"
#include "kernel/planning/healing.h"
#include "kernel/planning/refresh.h"
#include "kernel/recovery/step_encoder.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

/* Checksums would keep the fuzzer out, so it also writes events: 3 bytes each, and 3 an effect. */
static void build_journal(struct slice bytes, struct buffer *journal)
{
    static const char *const keys[] = {"a",      "b",        "c",           "d",
                                       "Out[1]", "module m", "os.getcwd()", "harmless"};
    static const char tags[] = "rbmadsgplwunfvxk";
    journal_append_title(journal, 1);
    for (struct slice head, item; slice_take(&bytes, 3, &head);) {
        const uint8_t *h = (const uint8_t *)head.data;
        AUTO_BUFFER effects = {0};
        AUTO_BUFFER encoded = {0};
        for (unsigned i = 0; i < h[0] / 32U && slice_take(&bytes, 3, &item); i++) {
            const uint8_t *e = (const uint8_t *)item.data;
            effect_append(&effects,
                          (struct effect){(enum effect_tag)tags[e[0] % (sizeof tags - 1)],
                                          e[2] % 4U, slice_of(keys[e[1] % COUNT_OF(keys)]),
                                          slice_of(keys[e[2] / 32])});
        }
        event_encode(&(struct event){h[0] % EVENT_KIND_END, h[1] % 16U, h[1], h[2], h[2] % 2U, 0,
                                     SLICE("\"<x>\""),
                                     h[2] % 4 ? slice_of(keys[h[2] % 4]) : SLICE(""), SLICE(""),
                                     buffer_slice(&effects)},
                     &encoded);
        journal_append_event(journal, buffer_slice(&encoded));
    }
}

static void plan_for(struct history *history, uint32_t key)
{
    AUTO_INDEXES list = {0};
    AUTO_BUFFER out = {0};
    struct step_encoder encoder = {.history = history};
    struct verifier verifier = {.history = history};
    struct plan plan;
    indexes_add(&list, key);
    planner_plan(history, &list, false, &plan);
    require(!history->keys[key].waiting || indexes_contain(&plan.kept, key));
    for (size_t i = 0; i < plan.count; i++) {
        require(!i || plan.steps[i - 1].execution < plan.steps[i].execution);
        step_encoder_append_run(&encoder, &verifier, &plan.steps[i], &out);
        verifier_note_run(&verifier, &plan.steps[i], false, SLICE(""));
        step_encoder_append_load(&encoder, &plan.steps[i], &out);
    }
    for (size_t i = 0; i < plan.kept.count; i++)
        history->keys[plan.kept.items[i]].waiting = false;
    indexes_free(&list);
    healing_plan(history, key, &list);
    planner_trace(history,
                  &(struct indexes){&history->keys[key].current, history->keys[key].current != 0},
                  &list);
    AUTO_INDEXES blocked = {0};
    indexes_free(&list);
    refresh_plan(history, &list, &blocked);
    verifier_free(&verifier);
    step_encoder_free(&encoder);
    plan_free(&plan);
}

static struct journal_reading use(struct slice journal)
{
    struct history history;
    AUTO_INDEXES cells = {0};
    AUTO_BUFFER graph = {0};
    history_init(&history);
    struct journal_reading reading = journal_read(journal, &history);
    require(reading.sound_size <= journal.size);
    for (uint32_t i = 1; i < history.key_count; i++)
        history.keys[i].waiting = history.keys[i].current && history.keys[i].kind != KEY_STATE;
    for (uint32_t i = 1; i < history.key_count; i++)
        plan_for(&history, i);
    staleness_list_cells(&history, &cells);
    graph_svg_draw(&history, &graph);
    require(!strstr(buffer_string(&graph), "<x>"));
    history_free(&history);
    return reading;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = {(const char *)data, size};
    AUTO_BUFFER journal = {0};
    use(bytes);
    build_journal(bytes, &journal);
    require(use(buffer_slice(&journal)).status == JOURNAL_WHOLE);
    size_t whole = buffer_size(&journal);
    buffer_append(&journal, slice_head(bytes, 40));
    require(use(buffer_slice(&journal)).sound_size == whole);
    return 0;
}
