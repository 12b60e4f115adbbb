#include "kernel/session/notice.h"

#include "common/utf8.h"

#include <inttypes.h>
#include <string.h>

#define MAX_LISTED 5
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

static void append_files(const struct outcome *outcome, struct buffer *out)
{
    if (outcome->held.count) {
        buffer_printf(out, "[redoubt] Held back from the real folder: ");
        append_list(&outcome->held, outcome->held_count, out);
        buffer_printf(out, ". Review with `redoubt changes diff`, then `redoubt changes apply`.\n");
    }
    if (outcome->contested.count) {
        buffer_printf(
            out,
            "[redoubt] Changed in the real folder, while cells still see their own held version: ");
        append_list(&outcome->contested, outcome->contested.count, out);
        buffer_printf(out, ". To see the real one, run `redoubt changes discard PATH`.\n");
    }
    for (size_t i = 0; i < outcome->problems.count; i++) {
        buffer_printf(out, "[redoubt] A problem with files: ");
        buffer_append_masked(out, slice_of(outcome->problems.items[i]));
        buffer_printf(out, ".\n");
    }
}

static void append_refusals(const struct strlist *hosts, const struct policy *policy,
                            struct buffer *out)
{
    if (!hosts->count)
        return;
    buffer_printf(out, "[redoubt] Could not reach ");
    append_list(hosts, hosts->count, out);
    /* A lookup has no port, and is made only by code that passes the proxy by. */
    if (policy->hosts.count && !strchr(hosts->items[0], ':'))
        buffer_printf(
            out,
            ": the hosts of --allow-host are reached only through the proxy in $https_proxy.\n");
    else
        buffer_printf(out, ": %s. To allow it, start with --allow-host %s\n",
                      policy->hosts.count ? "not allowed" : "the network is off", hosts->items[0]);
}

void notice_append(const struct outcome *outcome, const struct policy *policy, struct buffer *out)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!(outcome->hits & LIMIT_BIT(limit)))
            continue;
        buffer_printf(out, "[redoubt] %s the limit of %s (--%s) %s\n", HITS[limit].what,
                      policy_limit_value(policy, limit).text, policy_limit_name(limit),
                      outcome->stopped & LIMIT_BIT(limit) ? "and was stopped."
                                                          : HITS[limit].consequence);
    }
    append_refusals(&outcome->refused, policy, out);
    append_files(outcome, out);
}

json_t *notice_string(struct slice bytes)
{
    AUTO_BUFFER struct buffer text = {0};
    utf8_append_repaired(&text, bytes);
    return json_stringn(buffer_string(&text), buffer_size(&text));
}

void notice_set_metadata(json_t *metadata, const struct outcome *outcome, usec_t wall_time)
{
    json_t *held = json_array();
    for (size_t i = 0; i < outcome->held.count; i++)
        json_array_append_new(held, notice_string(slice_of(outcome->held.items[i])));
    json_object_update_new(metadata, json_pack("{s:o, s:s?, s:{s:f, s:f, s:I}}", "held", held,
                                               "limit", policy_first_limit((unsigned)outcome->hits),
                                               "usage", "wall_s", (double)wall_time / SECOND,
                                               "cpu_s", (double)outcome->cpu / SECOND,
                                               "peak_memory", (json_int_t)outcome->peak_memory));
}

bool notice_is_file_too_large(struct slice text)
{
    static const char mark[] = "[Errno 27]";
    return text.size && memmem(text.data, text.size, mark, strlen(mark));
}

void notice_blame_write(struct outcome *outcome, const struct policy *policy)
{
    if (outcome->writes_stopped)
        outcome->hits |= LIMIT_BIT(LIMIT_DISK);
    else if (policy->limits[LIMIT_FILE_SIZE] && !(outcome->hits & LIMIT_BIT(LIMIT_DISK)))
        outcome->hits |= LIMIT_BIT(LIMIT_FILE_SIZE);
}
