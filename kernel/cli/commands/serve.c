/* `redoubt serve`: checks the flags, and hands over to python/redoubt/serve. */
#include "common/json/jsontree.h"
#include "common/os/path.h"
#include "common/os/program.h"
#include "common/os/spawn.h"
#include "kernel/cli/command.h"

#include <unistd.h>

#define MOST_SANDBOXES 10000
#define SETTINGS_VARIABLE "REDOUBT_SERVE"
/* Nothing is imported from the current folder. In a source tree, the package is beside `build`. */
#define PREAMBLE "import sys; sys.path[0] = sys.argv.pop(); "

enum { OPTION_PORT, OPTION_HOST, OPTION_MAX_SANDBOXES, OPTION_CLUSTER };

static const struct option OPTIONS[] = {
    [OPTION_PORT] = {"port", 0, "PORT", "the port to listen on; 0 takes a free one (3000)"},
    [OPTION_HOST] = {"host", 0, "ADDRESS", "the address to listen on (127.0.0.1)"},
    [OPTION_MAX_SANDBOXES] = {"max-sandboxes", 0, "N", "the most at a time, paused ones too (64)"},
    [OPTION_CLUSTER] = {"cluster", 0, "ADDRESS", "run them on that Ray cluster; `auto` finds one"},
    {NULL, 0, NULL, NULL},
};

static int check_flags(const struct arguments *arguments, struct error *error)
{
    const struct policy *policy = &arguments->policy;
    for (size_t i = 0; i < arguments->given_flags; i++) {
        const char *flag = arguments->policy_flags.items[i];
        struct slice name = {flag, strcspn(flag, "=")};
        if (slice_is_among(name, "files project") && strcmp(flag + name.size, "=none") != 0)
            return error_set(error,
                             "--%.*s cannot be given: each sandbox has an empty folder of its own. "
                             "To show them all a folder, use --mount",
                             SLICE_ARGS(name));
    }
    return policy->session ? error_set(error, "--session cannot be given: sandboxes have ids") : 0;
}

static json_t *make_settings(const struct arguments *arguments, struct error *error)
{
    const char *const *values = arguments->values;
    uint64_t port = 3000;
    uint64_t most = 64;
    if (values[OPTION_PORT] &&
        (units_parse_count(values[OPTION_PORT], &port, error) < 0 || port > UINT16_MAX)) {
        error_set(error, "--port takes a number from 0 to %d", UINT16_MAX);
        return NULL;
    }
    if (values[OPTION_MAX_SANDBOXES] &&
        (units_parse_count(values[OPTION_MAX_SANDBOXES], &most, error) < 0 || !most ||
         most > MOST_SANDBOXES)) {
        error_set(error, "--max-sandboxes takes a number from 1 to %d", MOST_SANDBOXES);
        return NULL;
    }
    json_t *flags = json_array();
    for (char **flag = arguments->policy_flags.items; flag && *flag; flag++)
        json_array_append_new(flags, jsontree_string(slice_of(*flag)));
    return json_pack(
        "{s:I, s:I, s:o, s:o?, s:o}", "port", (json_int_t)port, "max_sandboxes", (json_int_t)most,
        "host", jsontree_string(slice_of(values[OPTION_HOST] ?: "127.0.0.1")), "cluster",
        values[OPTION_CLUSTER] ? jsontree_string(slice_of(values[OPTION_CLUSTER])) : NULL, "flags",
        flags);
}

static bool can_serve(char *python, char *package)
{
    char check[] = PREAMBLE "from importlib.util import find_spec; sys.exit(not all(map(find_spec, "
                            "('redoubt', 'jupyter_client', 'starlette', 'uvicorn'))))";
    pid_t pid = spawn_start(&(struct spawn){(char *[]){python, "-c", check, package, NULL},
                                            .fds = {SPAWN_NULL, SPAWN_NULL, SPAWN_NULL}});
    return pid > 0 && spawn_wait(pid) == 0;
}

static int run(struct arguments *arguments, struct error *error)
{
    json_auto_t *settings =
        check_flags(arguments, error) < 0 ? NULL : make_settings(arguments, error);
    if (!settings) {
        log_line("%s", error->text);
        return EXIT_USAGE;
    }
    AUTO_FREE char *program = program_find(PROGRAM_NAME);
    AUTO_FREE char *folder = path_parent(program);
    AUTO_FREE char *package = path_join(folder, "../python");
    AUTO_FREE char *encoded = json_dumps(settings, JSON_ENSURE_ASCII);
    AUTO_STRLIST pythons = {0};
    strlist_adopt(&pythons, path_join(folder, "python3"));
    if (arguments->policy.python)
        strlist_add(&pythons, arguments->policy.python);
    strlist_add(&pythons, "python3");
    setenv(SETTINGS_VARIABLE, encoded, true);
    setenv("REDOUBT", program, true);
    for (char **python = pythons.items; *python; python++)
        if (can_serve(*python, package))
            execlp(*python, *python, "-c", PREAMBLE "from redoubt.serve.main import main; main()",
                   package, NULL);
    error_set(error, "this needs a Python with the package redoubt, starlette and uvicorn");
    return error_advise(error, "Install the package with its extra: pip install 'redoubt[serve]'.");
}

const struct command COMMAND_SERVE = {
    .name = "serve",
    .usage = "[--port PORT] [POLICY]",
    .summary = "Serve sandboxes to E2B's clients, over HTTP.",
    .options = OPTIONS,
    .takes = TAKES_POLICY,
    .profile = PROFILE_AGENT,
    .defaults = {"files=none", "active-output=isolate"},
    .run = run,
};
