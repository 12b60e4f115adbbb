#include "kernel/worker/exit_status.h"

#include "common/json/jsontree.h"

#include <sys/wait.h>

#define QUOTE_SIZE 200
#define MAX_QUOTED_CODE (1 * MIB)

static struct slice trim_start(struct slice text)
{
    for (struct slice skipped; text.size && text.data[0] && strchr(" \t\r", text.data[0]);)
        slice_take(&text, 1, &skipped);
    return text;
}

/* IPython numbers a cell's lines from the first that is not blank; the user counts them all. */
static void append_line(struct slice json_code, unsigned long number, struct buffer *out)
{
    json_auto_t *string = jsontree_load(json_code, MAX_QUOTED_CODE, JSON_DECODE_ANY);
    struct slice code = slice_of(string ? json_string_value(string) : "");
    unsigned long blank = 0;
    unsigned long seen = 0;
    for (struct slice line; slice_take_line(&code, &line);) {
        line = trim_start(line);
        if (!seen && !line.size) {
            blank++;
        } else if (++seen == number) {
            buffer_printf(out, " at line %lu, `%.*s`", number + blank,
                          SLICE_ARGS(slice_head(line, QUOTE_SIZE)));
            return;
        }
    }
    buffer_printf(out, " at line %lu", number);
}

/* `frame` reads `"/a/b/c.py", line N in F`. Two components say which library it is. */
static void append_library_frame(struct slice frame, struct buffer *out)
{
    AUTO_FREE char *path = slice_copy(frame);
    char *place = strstr(path, "\", line ");
    if (!place)
        return;
    *place = '\0';
    const char *last = strrchr(path, '/');
    const char *folder = last ? memrchr(path, '/', (size_t)(last - path)) : NULL;
    buffer_printf(out, " (inside %s%s)", folder ? folder + 1 : path + 1, place + 1);
}

/* faulthandler lists each thread's frames, innermost first, as `  File "NAME", line N in F`. */
static void append_place(const char *message, const struct crash_site *site, struct buffer *out)
{
    static const char frame_start[] = "  File ";
    const char *thread = strstr(message, "Current thread ");
    struct slice lines = slice_of(thread ? thread : "");
    AUTO_FREE char *in_cell =
        alloc_format("%s\"%.*s\", line ", frame_start, SLICE_ARGS(site->file_name));
    struct slice innermost = {0};
    for (struct slice line; slice_take_line(&lines, &line) && line.size;) {
        if (slice_skip(&line, in_cell)) {
            append_line(site->code, strtoul(line.data, NULL, 10), out);
            break;
        }
        if (!innermost.size && slice_skip(&line, frame_start))
            innermost = line;
    }
    append_library_frame(innermost, out);
}

static void describe_exit(const struct exit_status *self, const struct crash_site *site,
                          struct buffer *out)
{
    int number = WTERMSIG(self->wait_status);
    if (WIFEXITED(self->wait_status))
        buffer_printf(out, "Python exited with status %d", WEXITSTATUS(self->wait_status));
    else if (sigabbrev_np(number))
        buffer_printf(out, "Python was killed by SIG%s (%s)", sigabbrev_np(number),
                      sigdescr_np(number));
    else
        buffer_printf(out, "Python was killed by signal %d", number);
    if (self->was_ready)
        append_place(self->detail, site, out);
    else
        buffer_printf(out, " while starting%s%s", *self->detail ? ":\n" : "", self->detail);
}

void exit_status_describe(const struct exit_status *self, const struct crash_site *site,
                          struct buffer *out)
{
    switch (self->cause) {
    case DEATH_VANISHED:
        buffer_printf(out, "the sandbox was killed from outside");
        break;
    case DEATH_EXITED:
        describe_exit(self, site, out);
        break;
    case DEATH_OUT_OF_MEMORY:
        if (site->policy->limits[LIMIT_MEMORY])
            buffer_printf(out, "Python passed the %s limit (--memory) and was stopped",
                          policy_limit_value(site->policy, LIMIT_MEMORY).text);
        else
            buffer_printf(out, "the machine ran out of memory and Python was stopped");
        break;
    case DEATH_OUT_OF_DISK:
        buffer_printf(out, "Python went on writing past the %s limit (--disk) and was stopped",
                      policy_limit_value(site->policy, LIMIT_DISK).text);
        break;
    case DEATH_BAD_FRAME:
        buffer_printf(out,
                      "Python was stopped because code wrote %s into its channel to the kernel",
                      self->detail);
        break;
    case DEATH_SANDBOX_FAILED:
        buffer_printf(out, "%s", self->detail);
        break;
    }
}
