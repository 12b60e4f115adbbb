/* `redoubt run`: runs a notebook, and has it repaired where it fails. */
#include "common/os/path.h"
#include "kernel/cli/command.h"
#include "kernel/notebook/parameters.h"
#include "kernel/runner/runner.h"
#include "sandbox/backends/backends.h"
#include "sandbox/policy/config.h"

#include <libgen.h>

#define DEFAULT_ATTEMPTS 3
#define LEAST_REPAIR_TIMEOUT (10 * SECOND)
#define MOST_REPAIR_TIMEOUT (300 * SECOND)

enum {
    OPTION_OUT,
    OPTION_PARAMETER,
    OPTION_RAW,
    OPTION_KEEP_GOING,
    OPTION_REPAIR,
    OPTION_ATTEMPTS,
    OPTION_REPAIR_TIMEOUT,
    OPTION_RESTART,
};

static const struct option OPTIONS[] = {
    [OPTION_OUT] = {"out", 'o', "FILE", "where to write it with its outputs; - is stdout"},
    [OPTION_PARAMETER] = {"parameter", 'p', "NAME VALUE",
                          "a number, True, False, None or else a string; repeatable"},
    [OPTION_RAW] = {"raw", 'r', "NAME VALUE", "a parameter that is always a string; repeatable"},
    [OPTION_KEEP_GOING] = {"keep-going", 0, NULL, "run the cells after one that has failed"},
    [OPTION_REPAIR] = {"repair", 0, "COMMAND", "asked for edits when a cell fails; not sandboxed"},
    [OPTION_ATTEMPTS] = {"attempts", 0, "N", "repairs for each cell (3)"},
    [OPTION_REPAIR_TIMEOUT] = {"repair-timeout", 0, "TIME",
                               "for each answer (--timeout, but from 10s to 5m)"},
    [OPTION_RESTART] = {"restart", 0, NULL, "after a repair, run all cells in a new kernel"},
    {NULL, 0, NULL, NULL},
};

static int read_repair_options(const char *const *values, struct run_options *options,
                               struct error *error)
{
    usec_t of_cell = options->policy->limits[LIMIT_TIMEOUT];
    options->repair = values[OPTION_REPAIR];
    options->always_restart = values[OPTION_RESTART] != NULL;
    options->attempts = DEFAULT_ATTEMPTS;
    options->repair_timeout = of_cell && of_cell < MOST_REPAIR_TIMEOUT
                                  ? GREATER(of_cell, LEAST_REPAIR_TIMEOUT)
                                  : MOST_REPAIR_TIMEOUT;
    if (options->repair && !*options->repair)
        return error_set(error, "--repair: the command is empty");
    if (values[OPTION_ATTEMPTS] &&
        units_parse_count(values[OPTION_ATTEMPTS], &options->attempts, error) < 0)
        return error_wrap(error, "--attempts");
    if (values[OPTION_REPAIR_TIMEOUT] &&
        units_parse_time(values[OPTION_REPAIR_TIMEOUT], &options->repair_timeout, error) < 0)
        return error_wrap(error, "--repair-timeout");
    return 0;
}

static int read_arguments(struct arguments *arguments, struct run_options *options,
                          struct buffer *parameters, struct error *error)
{
    strlist_extend(&arguments->words, &arguments->rest);
    if (arguments->words.count != 1)
        return error_set(error, "give one notebook to run, and the output after -o");
    for (char **item = arguments->pairs.items; item && *item; item += PAIR_ITEMS) {
        bool raw = !strcmp(item[PAIR_OPTION], OPTIONS[OPTION_RAW].name);
        if (parameters_append(parameters, item[PAIR_NAME], item[PAIR_VALUE], raw, error) < 0)
            return -EINVAL;
    }
    options->keep_going = arguments->values[OPTION_KEEP_GOING] != NULL;
    return read_repair_options(arguments->values, options, error);
}

static int run_file(const char *path, const char *out, struct slice parameters,
                    struct run_options options, struct error *error)
{
    AUTO_BUFFER text = {0};
    AUTO_BUFFER injected = {0};
    CLEANUP(notebook_free) struct notebook notebook = {0};
    CLEANUP(output_file_close) struct output_file output_file = {.fd = -1};
    AUTO_FREE char *absolute = path_absolute(path);
    AUTO_FREE char *folder = path_resolve(dirname(absolute));
    if (path_read(path, NOTEBOOK_MAX_SIZE, &text, error) < 0)
        return -EIO;
    if (notebook_parse(&notebook, buffer_slice(&text), error) < 0)
        return error_wrap(error, "cannot run %s", path);
    notebook_forget_papermill(&notebook);
    if (parameters.size && parameters_inject(&notebook, parameters, &injected, error) < 0)
        return error_wrap(error, "cannot run %s", path);
    if (output_file_open(&output_file, out, path, error) < 0)
        return -EIO;
    /* The kernel starts in the notebook's folder, which may have flags of its own. */
    CLEANUP(policy_free) struct policy policy = {0};
    if (config_resolve(&policy, PROFILE_BATCH, BACKENDS, folder, options.flags, error) < 0)
        return -EINVAL;
    options.policy = &policy;
    options.folder = folder;
    options.output_file = &output_file;
    return runner_run(&notebook, &options, error);
}

_Static_assert(COUNT_OF(OPTIONS) <= COMMAND_MAX_OPTIONS + 1, "this command has the most options");

static int run(struct arguments *arguments, struct error *error)
{
    AUTO_BUFFER parameters = {0};
    struct run_options options = {.policy = &arguments->policy, .flags = &arguments->policy_flags};
    if (read_arguments(arguments, &options, &parameters, error) < 0) {
        log_line("%s\nSee `redoubt run --help`.", error->text);
        return EXIT_USAGE;
    }
    return run_file(arguments->words.items[0], arguments->values[OPTION_OUT],
                    buffer_slice(&parameters), options, error);
}

const struct command COMMAND_RUN = {
    .name = "run",
    .usage = "IN.ipynb [-o OUT.ipynb] [-p NAME VALUE]... [--repair COMMAND] [POLICY]",
    .summary = "Run a notebook in its folder, and have the cells that fail repaired.",
    .options = OPTIONS,
    .takes = TAKES_POLICY | TAKES_WORDS,
    .profile = PROFILE_BATCH,
    .run = run,
};
