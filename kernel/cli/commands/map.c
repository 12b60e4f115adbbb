/* `redoubt map`: the process behind the Python API's Session.map. */
#include "kernel/cli/command.h"
#include "kernel/mapping/mapper.h"

#include <sys/stat.h>
#include <unistd.h>

enum { OPTION_TEMPLATE };

static const struct option OPTIONS[] = {
    [OPTION_TEMPLATE] = {"template", 0, NULL, "start Python once, and each sandbox from that"},
    {NULL, 0, NULL, NULL},
};

static int run(struct arguments *arguments, struct error *error)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) < 0 || !S_ISSOCK(status.st_mode)) {
        log_line("this serves the Python API. Call redoubt.Session.map(snippets) there.");
        return EXIT_USAGE;
    }
    struct loop *loop = loop_new(error);
    int result = loop ? mapper_run(loop, STDIN_FILENO, &arguments->policy,
                                   arguments->values[OPTION_TEMPLATE], error)
                      : -ENOMEM;
    loop_free(loop);
    return result;
}

const struct command COMMAND_MAP = {
    .name = "map",
    .usage = "[--template] [POLICY]",
    .summary = "Run the snippets of Session.map. The Python API starts this itself.",
    .options = OPTIONS,
    .takes = TAKES_POLICY,
    .profile = PROFILE_AGENT,
    .run = run,
};
