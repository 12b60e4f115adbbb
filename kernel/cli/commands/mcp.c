/* `redoubt mcp`: serves assistants over the Model Context Protocol. */
#include "kernel/mcp/mcp.h"
#include "kernel/cli/command.h"

/* Each kernel takes about twenty of the usual 1,024 descriptors. */
#define MOST_SESSIONS 32

enum { OPTION_EXISTING, OPTION_MAX_SESSIONS, OPTION_IDLE, OPTION_RESUME };

static const struct option OPTIONS[] = {
    [OPTION_EXISTING] = {"existing", 0, "FILE", "work in the live kernel of this connection file"},
    [OPTION_MAX_SESSIONS] = {"max-sessions", 0, "N", "the most sessions at a time (8)"},
    [OPTION_IDLE] = {"idle", 0, "TIME", "pause a session that has had no call for so long (1h)"},
    [OPTION_RESUME] = {"resume", 0, NULL, "go on from where the sessions of --session were paused"},
    {NULL, 0, NULL, NULL},
};

static int check_existing(const struct arguments *arguments, struct error *error)
{
    const struct strlist *flags = &arguments->policy_flags;
    const char *flag = arguments->given_flags                   ? flags->items[0]
                       : arguments->values[OPTION_MAX_SESSIONS] ? OPTIONS[OPTION_MAX_SESSIONS].name
                       : arguments->values[OPTION_IDLE]         ? OPTIONS[OPTION_IDLE].name
                       : arguments->values[OPTION_RESUME]       ? OPTIONS[OPTION_RESUME].name
                                                                : NULL;
    if (!flag)
        return 0;
    return error_set(error,
                     "--%.*s cannot be given with --existing: that kernel has its policy already",
                     (int)strcspn(flag, "="), flag);
}

static int read_bounds(const char *const *values, struct mcp_settings *settings,
                       struct error *error)
{
    const char *most = values[OPTION_MAX_SESSIONS];
    if (settings->resumes && !settings->policy->session)
        return error_set(error, "--resume needs the name of a --session");
    if (units_parse_time(values[OPTION_IDLE] ? values[OPTION_IDLE] : "1h", &settings->idle, error) <
        0)
        return error_wrap(error, "--idle");
    if (units_parse_count(most ? most : "8", &settings->max_sessions, error) < 0 ||
        !settings->max_sessions || settings->max_sessions > MOST_SESSIONS)
        return error_set(error, "--max-sessions takes a number from 1 to %d", MOST_SESSIONS);
    return 0;
}

static int run(struct arguments *arguments, struct error *error)
{
    struct mcp_settings settings = {.existing = arguments->values[OPTION_EXISTING],
                                    .policy = &arguments->policy,
                                    .flags = &arguments->policy_flags,
                                    .max_sessions = 1,
                                    .resumes = arguments->values[OPTION_RESUME] != NULL};
    if ((settings.existing ? check_existing(arguments, error)
                           : read_bounds(arguments->values, &settings, error)) == 0)
        return mcp_serve(&settings, error);
    log_line("%s", error->text);
    return EXIT_USAGE;
}

const struct command COMMAND_MCP = {
    .name = "mcp",
    .usage = "[--existing FILE] [POLICY]",
    .summary = "Serve an assistant over MCP, on standard input and output.",
    .options = OPTIONS,
    .takes = TAKES_POLICY,
    .profile = PROFILE_AGENT,
    /* The server keeps the head and the tail of any output. */
    .defaults = {"files=guarded", "output=0"},
    .run = run,
};
