#include "kernel/history/staleness.h"
#include "kernel/journal/journal_format.h"
#include "kernel/planning/healing.h"
#include "kernel/planning/planner.h"
#include "kernel/planning/undo_plan.h"
#include "tests/unit/events.h"
#include "tests/unit/unit.h"

#define AUTO_HISTORY CLEANUP(history_free) struct history
#define CELLS(...) history_of((const char *[]){__VA_ARGS__, NULL})

static struct history history_of(const char *const *cells)
{
    struct history history;
    history_init(&history);
    for (; *cells; cells++)
        add_cell(&history, "", *cells);
    make_all_wait(&history);
    return history;
}

/* Also carries it out. `expected` reads "steps > kept", with an L after a step that only loads. */
static void assert_plan(struct history *history, const char *name, const char *expected)
{
    AUTO_INDEXES keys = {0};
    AUTO_BUFFER text = {0};
    struct plan plan;
    indexes_add(&keys, history_find_key(history, slice_of(name)));
    planner_plan(history, &keys, false, &plan);
    for (size_t i = 0; i < plan.count; i++)
        buffer_printf(&text, "%u%s ", plan.steps[i].execution, plan.steps[i].run ? "" : "L");
    buffer_printf(&text, ">");
    for (size_t i = 0; i < plan.kept.count; i++) {
        buffer_printf(&text, " %s", history->keys[plan.kept.items[i]].name);
        history->keys[plan.kept.items[i]].waiting = false;
    }
    plan_free(&plan);
    assert_string_equal(buffer_string(&text), expected);
}

static void assert_indexes(struct indexes *list, const char *expected)
{
    AUTO_BUFFER text = {0};
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(&text, "%s%u", i ? " " : "", list->items[i]);
    indexes_free(list);
    assert_string_equal(buffer_string(&text), expected);
}

TEST(only_ancestors_are_run_and_what_is_alive_is_borrowed)
{
    AUTO_HISTORY history = CELLS("b:a", "r:a b:b", "r:a b:side", "r:b b:c");
    assert_plan(&history, "c", "0 1 3 > a b c");
    assert_plan(&history, "side", "2 > side");
    assert_plan(&history, "side", ">");
}

TEST(an_old_version_is_made_but_not_kept_and_a_deleted_name_stays_so)
{
    AUTO_HISTORY history = CELLS("b:a b:gone", "r:a r:gone b:b", "b:a", "d:gone");
    assert_plan(&history, "a", "2 > a");
    assert_plan(&history, "b", "0 1 > b");
}

TEST(names_that_share_come_back_together_or_not_at_all)
{
    AUTO_HISTORY history = CELLS("b:a b:n", "r:a b1:b g1:a", "r:b m1:b m1:a");
    assert_plan(&history, "n", "0 > n");
    assert_plan(&history, "a", "0 1 2 > a b");
}

TEST(inputs_that_shared_are_not_part_borrowed_and_part_made)
{
    AUTO_HISTORY history = CELLS("b:x", "r:x b1:y g1:x", "r:x r:y b:same", "b1:x g2:y");
    assert_plan(&history, "y", "0 1 > y");
    assert_plan(&history, "same", "0 1 2 > same");
}

TEST(a_saved_value_stands_in_for_its_ancestors_until_it_proves_broken)
{
    AUTO_HISTORY history = CELLS("b:K", "b:raw", "r:K r:raw b:v u:v n:K", "r:v b:w");
    assert_plan(&history, "w", "0 2L 3 > K v w");
    make_all_wait(&history);
    history.members[0].is_broken = true;
    assert_plan(&history, "w", "0 1 2 3 > K raw v w");
}

TEST(a_configured_module_comes_first_with_what_saw_it_before)
{
    AUTO_HISTORY history =
        CELLS("r:module~m b:early", "m:module~m", "r:module~m b:late", "b:other");
    assert_plan(&history, "other", "0 1 3 > module m early other");
    assert_plan(&history, "late", "2 > late");
}

TEST(staleness_follows_a_rerun_with_another_result)
{
    AUTO_HISTORY history;
    struct indexes cells = {0};
    history_init(&history);
    const char *const script[][2] = {{"A", "b:a=1"}, {"B", "r:a b:b=1"}, {"C", "r:b b:c=1"},
                                     {"D", "b:d=1"}, {"A", "b:a=1"},     {"E", "b:a=2"}};
    for (size_t i = 0; i < COUNT_OF(script); i++)
        add_cell(&history, script[i][0], script[i][1]);
    staleness_list_cells(&history, &cells);
    assert_indexes(&cells, "");
    add_cell(&history, "A", "b:a=3");
    staleness_list_cells(&history, &cells);
    assert_indexes(&cells, "1 2");
    add_cell(&history, "B", "r:a b:b=2");
    staleness_list_cells(&history, &cells);
    assert_indexes(&cells, "2");
}

TEST(healing_goes_upstream_and_stops_at_what_is_not_safe)
{
    AUTO_HISTORY history =
        CELLS("l:a p:b f:harmless", "l:b p:c f:harmless", "l:a p:d", "p:e f:harmless");
    struct indexes list = {0};
    uint32_t c = history_find_key(&history, SLICE("c"));
    assert_int_equal(healing_plan(&history, c, &list), BLOCKER_UPSTREAM);
    add_cell(&history, "", "b:a");
    assert_int_equal(healing_plan(&history, history_find_key(&history, SLICE("d")), &list),
                     BLOCKER_EFFECTS);
    assert_int_equal(healing_plan(&history, history_find_key(&history, SLICE("e")), &list),
                     BLOCKER_OTHER_ERROR);
    assert_int_equal(healing_plan(&history, c, &list), BLOCKER_NONE);
    assert_indexes(&list, "0 1");
}

static void assert_reading(struct slice bytes, enum journal_status status, uint32_t events)
{
    AUTO_HISTORY history;
    history_init(&history);
    assert_int_equal(journal_read(bytes, &history).status, status);
    assert_int_equal(history.count, events);
}

TEST(a_journal_tells_a_torn_tail_from_damage_and_from_a_newer_format)
{
    AUTO_BUFFER event = {0};
    AUTO_BUFFER journal = {0};
    encode_cell((struct event){0}, "b:a", &event);
    journal_append_title(&journal, 7);
    journal_append_event(&journal, buffer_slice(&event));
    size_t first = buffer_size(&journal);
    journal_append_event(&journal, buffer_slice(&event));
    assert_reading(buffer_slice(&journal), JOURNAL_WHOLE, 2);
    for (size_t size = first + 1; size < buffer_size(&journal); size++)
        assert_reading(slice_head(buffer_slice(&journal), size), JOURNAL_TORN, 1);
    journal.memory[first - 1] ^= 1;
    assert_reading(buffer_slice(&journal), JOURNAL_DAMAGED, 0);
    assert_reading(SLICE("redoubt journal 4 and anything"), JOURNAL_NEWER, 0);
}

static void undo_latest(struct history *history)
{
    AUTO_INDEXES keys = {0};
    AUTO_BUFFER bytes = {0};
    uint32_t number = undo_plan_find_latest(history);
    AUTO_FREE char *effect = alloc_format("z%u:execution", number);
    undo_plan_list_keys(history, number - 1, &keys);
    encode_cell((struct event){.kind = EVENT_NOTE}, effect, &bytes);
    history_add(history, buffer_slice(&bytes));
    undo_plan_make_wait(history, &keys);
}

static void add_numbered(struct history *history, const char *cell, const char *text)
{
    AUTO_BUFFER bytes = {0};
    encode_cell((struct event){.flags = EVENT_IN_HISTORY, .cell = slice_of(cell)}, text, &bytes);
    history_add(history, buffer_slice(&bytes));
}

TEST(an_undo_gives_back_old_versions_and_their_sharing)
{
    AUTO_HISTORY history;
    history_init(&history);
    add_numbered(&history, "", "b1:a b1:b b2:other");
    add_numbered(&history, "", "r:other g3:other b1:a g2:b b4:new");
    add_numbered(&history, "", "r:a b:Out[3]");
    undo_latest(&history);
    assert_int_equal(history.keys[history_find_key(&history, SLICE("new"))].current, 0);
    assert_false(history.keys[history_find_key(&history, SLICE("other"))].waiting);
    assert_plan(&history, "b", "0 > a b");
    undo_latest(&history);
    assert_int_equal(undo_plan_find_latest(&history), 0);
}

TEST(undo_a_rerun_makes_stale_names_fresh_again)
{
    AUTO_HISTORY history;
    AUTO_STRLIST stale = {0};
    history_init(&history);
    add_numbered(&history, "one", "b:a=1");
    add_numbered(&history, "two", "r:a b:b");
    add_numbered(&history, "one", "b:a=2");
    staleness_list_names(&history, &stale);
    assert_int_equal(stale.count, 1);
    strlist_free(&stale);
    undo_latest(&history);
    staleness_list_names(&history, &stale);
    assert_int_equal(stale.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_ancestors_are_run_and_what_is_alive_is_borrowed),
        cmocka_unit_test(an_old_version_is_made_but_not_kept_and_a_deleted_name_stays_so),
        cmocka_unit_test(names_that_share_come_back_together_or_not_at_all),
        cmocka_unit_test(inputs_that_shared_are_not_part_borrowed_and_part_made),
        cmocka_unit_test(a_saved_value_stands_in_for_its_ancestors_until_it_proves_broken),
        cmocka_unit_test(a_configured_module_comes_first_with_what_saw_it_before),
        cmocka_unit_test(staleness_follows_a_rerun_with_another_result),
        cmocka_unit_test(healing_goes_upstream_and_stops_at_what_is_not_safe),
        cmocka_unit_test(an_undo_gives_back_old_versions_and_their_sharing),
        cmocka_unit_test(undo_a_rerun_makes_stale_names_fresh_again),
        cmocka_unit_test(a_journal_tells_a_torn_tail_from_damage_and_from_a_newer_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
