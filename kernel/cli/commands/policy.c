/* `redoubt policy`: what the flags, the config file and the profile come to. */
#include "kernel/cli/command.h"

#include <jansson.h>
#include <stdio.h>

enum { OPTION_JSON };

static const struct option OPTIONS[] = {
    [OPTION_JSON] = {"json", 0, NULL, "print the limits as numbers, and the settings as flags"},
    {NULL, 0, NULL, NULL},
};

static json_t *make_limit(const struct policy *policy, enum limit limit)
{
    uint64_t value = policy->limits[limit];
    if (limit == LIMIT_TIMEOUT || limit == LIMIT_CPUS)
        return json_real((double)value / (limit == LIMIT_CPUS ? 1000 : (double)SECOND));
    return json_integer((json_int_t)LESSER(value, INT64_MAX));
}

static int print_json(const struct policy *policy, struct error *error)
{
    json_t *limits = json_object(), *flags = json_array();
    json_auto_t *all = json_pack("{sssoso}", "profile", policy_profile_name(policy->profile),
                                 "limits", limits, "flags", flags);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        json_object_set_new(limits, policy_limit_name(limit), make_limit(policy, limit));
    for (char **each = policy->given.items; each && *each; each++)
        if (json_array_append_new(flags, json_sprintf("--%s", *each)) < 0)
            return error_set(error, "JSON cannot hold '--%s', which is not UTF-8", *each);
    AUTO_FREE char *text = json_dumps(all, JSON_REAL_PRECISION(15));
    puts(text);
    return EXIT_SUCCESS;
}

static int run(struct arguments *arguments, struct error *error)
{
    if (arguments->values[OPTION_JSON])
        return print_json(&arguments->policy, error);
    AUTO_BUFFER text = {0};
    if (arguments->policy.python)
        printf("  python    %s\n", arguments->policy.python);
    policy_describe(&arguments->policy, &text);
    fputs(buffer_string(&text), stdout);
    return EXIT_SUCCESS;
}

const struct command COMMAND_POLICY = {
    .name = "policy",
    .usage = "[--json] [POLICY]",
    .summary = "Print the policy that these flags and the config file give a kernel.",
    .options = OPTIONS,
    .takes = TAKES_POLICY,
    .run = run,
};
