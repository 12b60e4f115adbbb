/* `redoubt complete`: what the scripts in packaging/completion ask, so that all shells agree. */
#include "kernel/cli/command.h"
#include "sandbox/backends/backends.h"

#include <stdio.h>

static const struct option OPTIONS[] = {{0}};

static void offer(const char *typed, const char *prefix, struct slice word)
{
    AUTO_FREE char *whole = alloc_format("%s%.*s", prefix, SLICE_ARGS(word));
    if (!strncmp(whole, typed, strlen(typed)))
        puts(whole);
}

/* Those of "SIZE|off" that are not placeholders. */
static void offer_choices(const char *typed, const char *prefix, const char *choices)
{
    struct slice rest = slice_of(choices), word;
    while (rest.size) {
        slice_take_until(&rest, '|', &word);
        if (word.data[0] >= 'a' && word.data[0] <= 'z')
            offer(typed, prefix, word);
    }
}

static void offer_backends(const char *typed, const char *prefix, bool to_prepare)
{
    for (size_t i = 0; BACKENDS[i]; i++)
        if (BACKENDS[i]->prepare || !to_prepare)
            offer(typed, prefix, slice_of(BACKENDS[i]->name));
}

static void offer_values(const char *typed, const char *prefix, struct slice name)
{
    const struct policy_setting *setting = policy_find_setting(name);
    if (slice_equals(name, "backend"))
        offer_backends(typed, prefix, false);
    else if (slice_equals(name, "cluster"))
        offer(typed, prefix, SLICE("auto"));
    else if (setting && setting->value_name)
        offer_choices(typed, prefix, setting->value_name);
}

static void offer_flags(const struct command *command, const char *typed)
{
    for (const struct option *option = command->options; option->name; option++)
        offer(typed, "--", slice_of(option->name));
    for (const struct policy_setting *setting = POLICY_SETTINGS; setting->name; setting++)
        if (command->takes & TAKES_POLICY)
            offer(typed, "--", slice_of(setting->name));
    offer(typed, "--", SLICE("help"));
}

static void offer_commands(const struct command *const *commands, const char *typed)
{
    for (size_t i = 0; commands[i]; i++)
        offer(typed, "", slice_of(commands[i]->name));
    if (*typed == '-')
        offer_choices(typed, "--", "help|version");
}

static void offer_arguments(const struct command *command, const char *before, const char *typed)
{
    size_t size = strcspn(typed, "=");
    AUTO_FREE char *flag = slice_copy(slice_head(slice_of(typed), size + 1));
    if (!strncmp(typed, "--", 2) && typed[size])
        offer_values(typed, flag, (struct slice){typed + 2, size - 2});
    else if (*typed == '-')
        offer_flags(command, typed);
    else if (!strncmp(before, "--", 2))
        offer_values(typed, "", slice_of(before + 2));
    else if (command == &COMMAND_PREPARE)
        offer_backends(typed, "", true);
    else if (command == &COMMAND_CHANGES && !strcmp(before, command->name))
        offer_choices(typed, "", "list|diff|apply|discard");
}

static int run(struct arguments *arguments, struct error *error)
{
    (void)error;
    char **words = arguments->rest.items;
    size_t count = arguments->rest.count;
    const struct command *command = count > 1 ? command_find(arguments->commands, words[0]) : NULL;
    if (count <= 1)
        offer_commands(arguments->commands, count ? words[0] : "");
    else if (command)
        offer_arguments(command, words[count - 2], words[count - 1]);
    return EXIT_SUCCESS;
}

const struct command COMMAND_COMPLETE = {
    .name = "complete",
    .usage = "-- WORD...",
    .summary = "Print what the last word of a command line could become, for shells.",
    .options = OPTIONS,
    .takes = TAKES_WORDS,
    .run = run,
};
