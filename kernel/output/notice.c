#include "kernel/output/notice.h"

#include "common/json/jsontree.h"
#include "sandbox/network/allowlist.h"

#include <inttypes.h>

#define MAX_LISTED 5
#define MAX_IN_METADATA 1000
#define MAX_NAME_SIZE 120

static const struct {
    const char *what, *consequence;
} HITS[LIMIT_COUNT] = {
    [LIMIT_TIMEOUT] = {"The run passed", "and was stopped."},
    [LIMIT_MEMORY] = {"Memory use passed", "and the largest process was stopped."},
    [LIMIT_DISK] = {"What was written passed",
                    "or nearly filled the disk. Writes fail until files are deleted."},
    [LIMIT_FILE_SIZE] = {"A file reached", "and could not grow further."},
    [LIMIT_PIDS] = {"Processes and threads reached", "and no more could start."},
    [LIMIT_OUTPUT] = {"Printed text passed", "and the rest is dropped."},
};

static void append_name(const char *name, struct buffer *out)
{
    struct slice head = slice_head(slice_of(name), MAX_NAME_SIZE);
    buffer_append_masked(out, head);
    buffer_printf(out, "%s", name[head.size] ? "..." : "");
}

static void append_list(const struct strlist *names, uint64_t count, struct buffer *out)
{
    for (size_t i = 0; i < names->count && i < MAX_LISTED; i++) {
        buffer_printf(out, "%s", i ? ", " : "");
        append_name(names->items[i], out);
    }
    if (count > MAX_LISTED)
        buffer_printf(out, " and %" PRIu64 " more", count - MAX_LISTED);
}

static void append_held(const struct status_report *status, struct buffer *out)
{
    static const char *const labels[HELD_KINDS] = {"New", "Overwritten", "Deleted"};
    size_t before = buffer_size(out);
    for (size_t i = 0; i < HELD_KINDS; i++) {
        if (!status->held[i].count)
            continue;
        buffer_printf(out, "%s%s: ",
                      buffer_size(out) > before ? "" : "[redoubt] Held back from the real folder. ",
                      labels[i]);
        append_list(&status->held[i].paths, status->held[i].count, out);
        buffer_printf(out, ". ");
    }
    if (buffer_size(out) > before)
        buffer_printf(out, "Review with `redoubt changes diff`, then `redoubt changes apply`; in a "
                           "cell, put %% first.\n");
}

static void append_reversed(const struct status_report *status, struct buffer *out)
{
    static const char *const labels[REVERSED_KINDS] = {
        "Files that are as they were then",
        "Files that stay, since they have been changed or applied from outside",
        "Files that stay, since that version is no longer kept"};
    for (size_t i = 0; i < REVERSED_KINDS; i++) {
        if (!status->reversed[i].count)
            continue;
        buffer_printf(out, "[redoubt] %s: ", labels[i]);
        append_list(&status->reversed[i].paths, status->reversed[i].count, out);
        buffer_printf(out, ".\n");
    }
}

void notice_append_news(const struct status_report *status, struct buffer *headline,
                        struct buffer *out)
{
    uint64_t count = 0;
    const struct strlist *paths = NULL;
    for (size_t kind = 0; kind < HELD_KINDS; kind++) {
        count += status->held[kind].count;
        paths = status->held[kind].paths.count ? &status->held[kind].paths : paths;
    }
    if (count == 1 && paths) {
        buffer_printf(headline, "A change to ");
        append_name(paths->items[0], headline);
        buffer_printf(headline, " waits for your review.");
    } else if (count) {
        buffer_printf(headline, "Changes to %" PRIu64 " files wait for your review.", count);
    } else {
        bool is_whole =
            !status->reversed[REVERSED_CHANGED].count && !status->reversed[REVERSED_GONE].count;
        buffer_printf(headline, is_whole ? "Your files are as they were then."
                                         : "Some files could not be taken back.");
    }
    append_reversed(status, out);
    append_held(status, out);
}

static void append_files(const struct status_report *status, struct buffer *out)
{
    for (size_t i = 0; i < status->hints.count; i++) {
        buffer_printf(out, "[redoubt] ");
        buffer_append_masked(out, slice_of(status->hints.items[i]));
        buffer_printf(out, "\n");
    }
    if (status->conflicts.count) {
        buffer_printf(
            out,
            "[redoubt] Changed in the real folder, while cells still see their own held version: ");
        append_list(&status->conflicts, status->conflicts.count, out);
        buffer_printf(out, ". To see the real one, run `redoubt changes discard PATH`.\n");
    }
    for (size_t i = 0; i < status->problems.count; i++) {
        buffer_printf(out, "[redoubt] A problem with files: ");
        buffer_append_masked(out, slice_of(status->problems.items[i]));
        buffer_printf(out, ".\n");
    }
}

static void append_refusals(const struct status_report *status, const struct policy *policy,
                            struct buffer *out)
{
    AUTO_STRLIST denied = {0};
    AUTO_STRLIST direct = {0};
    /* A lookup has no port. That of an allowed name fails only where no connection is intercepted.
     */
    for (char **host = status->refused.items; host && *host; host++) {
        struct endpoint wanted;
        bool is_allowed = !strchr(*host, ':') && endpoint_parse(&wanted, slice_of(*host)) &&
                          allowlist_has(&policy->hosts, &wanted);
        strlist_add(is_allowed ? &direct : &denied, *host);
    }
    if (status->unreachable && !status->refused.count)
        buffer_printf(out,
                      "[redoubt] The network is off, but for TCP to the hosts of --allow-host.\n");
    if (denied.count) {
        buffer_printf(out, "[redoubt] Could not reach ");
        append_list(&denied, denied.count, out);
        buffer_printf(out, ": %s. To allow it, start with",
                      policy->hosts.count ? "not allowed" : "the network is off");
        for (size_t i = 0; i < denied.count && i < MAX_LISTED; i++)
            buffer_printf(out, " --allow-host %s", denied.items[i]);
        buffer_printf(out, "\n");
    }
    if (direct.count) {
        buffer_printf(out, "[redoubt] Could not reach ");
        append_list(&direct, direct.count, out);
        buffer_printf(
            out, ": on this Linux, hosts are reached only through the proxy in $https_proxy.\n");
    }
}

void notice_append_warnings(const struct status_report *status, const struct policy *policy,
                            struct buffer *out)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!(status->hits & LIMIT_BIT(limit)))
            continue;
        buffer_printf(out, "[redoubt] %s the limit of %s (--%s) %s\n", HITS[limit].what,
                      policy_limit_value(policy, limit).text, policy_limit_name(limit),
                      status->stopped & LIMIT_BIT(limit) ? "and was stopped."
                                                         : HITS[limit].consequence);
    }
    append_refusals(status, policy, out);
    append_files(status, out);
}

void notice_append(const struct status_report *status, const struct policy *policy,
                   struct buffer *out)
{
    AUTO_BUFFER headline = {0};
    notice_append_warnings(status, policy, out);
    notice_append_news(status, &headline, out);
}

static json_t *list_paths(const struct path_list *list)
{
    json_t *paths = json_array();
    for (char **path = list->paths.items; path && *path; path++)
        json_array_append_new(paths, jsontree_string(slice_of(*path)));
    return paths;
}

bool notice_are_files_temporary(const struct status_report *status, const struct policy *policy,
                                bool is_one_file)
{
    uint64_t lasting = status->published.count;
    for (size_t kind = 0; kind < HELD_KINDS; kind++)
        lasting += status->held[kind].count;
    return !policy_writes_real_files(policy) &&
           (policy->files != FILES_GUARDED || (is_one_file && !lasting));
}

void notice_set_metadata(json_t *metadata, const struct status_report *status, usec_t wall_time)
{
    json_t *held = json_array();
    AUTO_CHANGE_INDEX paths = {0};
    for (size_t kind = 0; kind < HELD_KINDS; kind++)
        for (char **path = status->held[kind].paths.items; path && *path; path++)
            change_index_add_path(&paths, *path);
    change_index_sort(&paths);
    for (size_t i = 0; i < LESSER(paths.count, MAX_IN_METADATA); i++)
        if (!i || strcmp(paths.items[i].path, paths.items[i - 1].path) != 0)
            json_array_append_new(held, jsontree_string(slice_of(paths.items[i].path)));
    json_object_set_new(metadata, "published", list_paths(&status->published));
    if (status->removed.count)
        json_object_set_new(metadata, "removed", list_paths(&status->removed));
    if (status->refused.count || status->unreachable || status->denied)
        json_object_set_new(metadata, "denied", json_true());
    json_object_update_new(metadata, json_pack("{s:o, s:s?, s:{s:f, s:f, s:I}}", "held", held,
                                               "limit", policy_first_limit((unsigned)status->hits),
                                               "usage", "wall_s", (double)wall_time / SECOND,
                                               "cpu_s", (double)status->cpu / SECOND, "peak_memory",
                                               (json_int_t)status->peak_memory));
}

unsigned notice_find_clues(struct slice text)
{
    static const struct {
        const char *mark;
        unsigned clue;
    } marks[] = {{"[Errno 27]", CLUE_TOO_LARGE},   {"[Errno 101]", CLUE_UNREACHABLE},
                 {"[Errno 11]", CLUE_NO_PROCESS},  {"can't start new thread", CLUE_NO_PROCESS},
                 {"Cannot fork", CLUE_NO_PROCESS}, {"fork: retry", CLUE_NO_PROCESS}};
    unsigned clues = 0;
    for (size_t i = 0; text.size && i < COUNT_OF(marks); i++)
        clues |=
            memmem(text.data, text.size, marks[i].mark, strlen(marks[i].mark)) ? marks[i].clue : 0;
    return clues;
}

void notice_add_causes(struct status_report *status, const struct policy *policy, unsigned clues)
{
    status->unreachable |= (clues & CLUE_UNREACHABLE) != 0;
    if ((clues & CLUE_NO_PROCESS) && status->pids_uncounted)
        status->hits |= LIMIT_BIT(LIMIT_PIDS);
    if (!(clues & CLUE_TOO_LARGE))
        return;
    if (status->writes_stopped)
        status->hits |= LIMIT_BIT(LIMIT_DISK);
    else if (policy->limits[LIMIT_FILE_SIZE] && !(status->hits & LIMIT_BIT(LIMIT_DISK)))
        status->hits |= LIMIT_BIT(LIMIT_FILE_SIZE);
}
