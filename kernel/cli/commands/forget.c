/* `redoubt forget`: deletes journals and saved values. */
#include "kernel/cli/command.h"
#include "kernel/journal/retention.h"

#include <stdio.h>

enum { OPTION_ALL, OPTION_STATE };

static const struct option OPTIONS[] = {
    [OPTION_ALL] = {"all", 0, NULL, "those of every folder"},
    [OPTION_STATE] = {"state", 0, "DIR", "those of kernels that were given this --state"},
    {NULL, 0, NULL, NULL},
};

static int run(struct arguments *arguments, struct error *error)
{
    bool all = arguments->values[OPTION_ALL] != NULL;
    AUTO_FREE char *folder = all ? NULL : realpath(".", NULL);
    struct forgetting counts = {0};
    if (!all && !folder)
        return error_errno(error, "cannot find the current folder");
    AUTO_FREE char *shared = NULL;
    if (command_find_folder(arguments->values[OPTION_STATE], &shared, error) < 0)
        return error_wrap(error, "--state");
    if (retention_forget(shared, folder, &counts, error) < 0)
        return -ENOENT;
    printf("Deleted the journal and saved values of %u session%s.\n", counts.removed,
           counts.removed == 1 ? "" : "s");
    if (counts.in_use)
        return error_set(error, "%u more %s in use; shut those kernels down first", counts.in_use,
                         counts.in_use == 1 ? "is" : "are");
    return EXIT_SUCCESS;
}

const struct command COMMAND_FORGET = {
    .name = "forget",
    .usage = "[--all] [--state DIR]",
    .summary = "Delete this folder's journals and saved values. Held changes stay.",
    .options = OPTIONS,
    .run = run,
};
