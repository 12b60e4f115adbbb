#include "kernel/history/io_log.h"

/* See tracking/audit.py: a letter for reading, writing or appending, and a place or "*". */
struct access {
    char way;
    struct slice place;
};

typedef bool relation(struct access earlier, struct access later);

static struct slice effects_of(const struct execution *execution)
{
    return execution->has_accesses ? execution->event.effects : SLICE("");
}

static bool take_access(struct slice *effects, struct access *access)
{
    struct slice way;
    for (struct effect effect; effect_take(effects, &effect);) {
        if (effect.tag == EFFECT_ACCESS && slice_take(&effect.key, 1, &way)) {
            *access = (struct access){way.data[0], effect.key};
            return true;
        }
    }
    return false;
}

static bool is_file_write(struct access access)
{
    return access.way != 'r' && !slice_equals(access.place, "network");
}

static bool is_code_write(struct access access)
{
    return slice_equals(access.place, "code");
}

static bool feeds(struct access earlier, struct access later)
{
    return earlier.way != 'r' && !(earlier.way == 'a' && later.way == 'a') &&
           (slice_equals(earlier.place, "*") || slice_equals(later.place, "*") ||
            slice_is_same(earlier.place, later.place));
}

/* Running the earlier one again makes the file what it was. That cannot be said of an append. */
static bool is_overwritten(struct access earlier, struct access later)
{
    return earlier.way == 'w' && is_file_write(later) && !slice_equals(later.place, "*") &&
           !is_code_write(later) && slice_is_same(earlier.place, later.place);
}

static bool has_any(const struct execution *execution, bool (*test)(struct access))
{
    struct access access;
    for (struct slice rest = effects_of(execution); take_access(&rest, &access);)
        if (test(access))
            return true;
    return false;
}

static bool is_write(struct access access)
{
    return access.way != 'r';
}

bool io_log_has_write(const struct execution *execution)
{
    return has_any(execution, is_write);
}

static bool are_related(const struct execution *earlier, const struct execution *later,
                        relation *related)
{
    struct access one;
    struct access other;
    for (struct slice rest = effects_of(earlier); take_access(&rest, &one);)
        for (struct slice more = effects_of(later); take_access(&more, &other);)
            if (related(one, other))
                return true;
    return false;
}

static bool feeds_by_name(struct access earlier, struct access later)
{
    return feeds(earlier, later) && is_file_write(earlier) && !is_code_write(earlier) &&
           !slice_equals(earlier.place, "*") && !slice_equals(later.place, "*");
}

bool io_log_supplies(const struct execution *writer, const struct execution *user)
{
    return are_related(writer, user, feeds_by_name);
}

bool io_log_may_feed(const struct execution *writer, const struct execution *user)
{
    return are_related(writer, user, feeds);
}

static bool has_access(const struct execution *execution, char way, struct slice place)
{
    struct access access;
    for (struct slice rest = effects_of(execution); take_access(&rest, &access);)
        if (access.way == way && slice_is_same(access.place, place))
            return true;
    return false;
}

bool io_log_is_source(const struct execution *writer, const struct execution *reader)
{
    struct access access;
    for (struct slice rest = effects_of(writer); take_access(&rest, &access);) {
        bool stands = feeds_by_name(access, (struct access){'r', access.place}) &&
                      has_access(reader, 'r', access.place) &&
                      !has_access(reader, 'w', access.place);
        for (const struct execution *other = writer + 1; stands && other < reader; other++)
            stands = other->undone || !has_access(other, 'w', access.place);
        if (stands)
            return true;
    }
    return false;
}

/* Whether `other`, which was undone with `execution` or has come since, is in the way. */
static bool interferes(const struct execution *other, const struct execution *execution)
{
    bool stands = !other->undone;
    if (stands && other->origin)
        return false;
    /* An import is no access, so any cell may depend on source. */
    if (stands)
        return has_any(other, is_code_write) || are_related(other, execution, feeds) ||
               are_related(execution, other, feeds);
    if (other > execution)
        return are_related(execution, other, is_overwritten);
    return !other->reused && are_related(other, execution, feeds);
}

bool io_log_allow_reuse(const struct history *history, uint32_t execution)
{
    uint32_t first = execution;
    while (first > history->epoch && history->executions[first - 1].undone)
        first--;
    for (uint32_t i = first; i < history->count; i++)
        if (i != execution && interferes(&history->executions[i], &history->executions[execution]))
            return false;
    return true;
}

static json_t *list_counts(const struct history *history, uint32_t first,
                           bool (*test)(struct access), bool are_taken_back)
{
    json_t *counts = json_array();
    for (uint32_t i = first; i < history->count; i++) {
        const struct execution *execution = &history->executions[i];
        /* One that took the interpreter down could not say what it had done. */
        bool may_have = execution->event.kind == EVENT_FATAL && test == is_file_write;
        if (execution->undone || (are_taken_back && execution->changed_files) ||
            !(may_have || has_any(execution, test)))
            continue;
        json_array_append_new(counts, json_integer(execution->event.count));
    }
    return counts;
}

static const struct execution *find_overwritten(const struct history *history, uint32_t first)
{
    const struct execution *all = history->executions;
    for (uint32_t i = history->epoch; i < first; i++)
        for (uint32_t j = first; j < history->count && all[i].has_accesses; j++)
            if (!all[i].undone && !all[j].undone && are_related(&all[i], &all[j], is_overwritten))
                return &all[i];
    return NULL;
}

json_t *io_log_list_leftovers(const struct history *history, uint32_t first, bool are_taken_back)
{
    const struct execution *overwritten = find_overwritten(history, first);
    return json_pack("{s:o, s:o, s:o?}", "wrote_files",
                     list_counts(history, first, is_file_write, are_taken_back), "wrote_code",
                     list_counts(history, first, is_code_write, false), "overwritten",
                     overwritten ? json_integer(overwritten->event.count) : NULL);
}
