#include "common/frame.h"
#include "kernel/history/names.h"
#include "kernel/history/planner.h"
#include "tests/unit/unit.h"

TEST(the_plan_keeps_the_order_and_leaves_out_what_cannot_be_repeated)
{
    static const enum execution_outcome outcomes[] = {EXECUTION_ENDED, EXECUTION_INTERRUPTED,
                                                      EXECUTION_ENDED, EXECUTION_UNREPEATABLE};
    struct history history = {0};
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        history_add(&history, &(struct execution){.duration = SECOND, .outcome = outcomes[i]});
    struct plan plan;
    planner_plan(&history, &plan);
    assert_int_equal(plan.steps.count, 2);
    assert_memory_equal(plan.steps.items, ((size_t[]){0, 2}), 2 * sizeof(size_t));
    assert_int_equal(plan.skipped.count, 2);
    assert_memory_equal(plan.skipped.items, ((size_t[]){1, 3}), 2 * sizeof(size_t));
    assert_int_equal(plan.duration, 2 * SECOND);
    plan_free(&plan);
    history_free(&history);
}

static struct names *names_of(const char *const *changes)
{
    AUTO_BUFFER struct buffer parts = {0};
    for (; *changes; changes++)
        frame_append_part(&parts, slice_of(*changes));
    struct names *names = names_new();
    names_update(names, buffer_slice(&parts));
    return names;
}

static void assert_list(const struct strlist *list, const char *first, const char *second)
{
    assert_int_equal(list->count, second ? 2 : 1);
    assert_string_equal(list->items[0], first);
    if (second)
        assert_string_equal(list->items[1], second);
}

TEST(names_are_lost_changed_revived_or_unverified)
{
    struct names *expected =
        names_of((const char *[]){"same", "1", "lost", "1", "changed", "1", "opaque", "?", "slow",
                                  "1", "deleted", "1", "deleted", "", NULL});
    struct names *actual = names_of((const char *[]){"same", "1", "changed", "2", "opaque", "?",
                                                     "slow", "?", "deleted", "1", NULL});
    struct names_difference difference = {0};
    names_compare(expected, actual, &difference);
    assert_list(&difference.lost, "lost", NULL);
    assert_list(&difference.changed, "changed", "deleted");
    assert_list(&difference.unverified, "opaque", "slow");
    names_difference_free(&difference);
    names_free(expected);
    names_free(actual);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plan_keeps_the_order_and_leaves_out_what_cannot_be_repeated),
        cmocka_unit_test(names_are_lost_changed_revived_or_unverified),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
