#include "kernel/cli/command.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One flag as it was written. */
struct flag {
    const char *word;
    struct slice name;
    const char *value; /* after its "=", or NULL */
};

static void print_flag(char letter, const char *name, const char *value_name, const char *help)
{
    AUTO_FREE char *prefix = letter ? alloc_format("-%c, ", letter) : alloc_string("");
    AUTO_FREE char *flag = alloc_format("%s--%s %s", prefix, name, value_name ? value_name : "");
    printf("  %-28s %s\n", flag, help);
}

static void print_help(const struct command *command)
{
    printf("Usage: redoubt %s %s\n\n%s\n\n", command->name, command->usage, command->summary);
    for (const struct option *option = command->options; option->name; option++)
        print_flag(option->letter, option->name, option->value_name, option->help);
    print_flag(0, "Class.trait=VALUE", NULL, "an option for IPython");
    printf("\nPolicy (sizes read 512M or 2G, times 30s or 10m, and 0 is no limit):\n");
    for (const struct policy_setting *setting = POLICY_SETTINGS; setting->name; setting++)
        print_flag(0, setting->name, setting->value_name, setting->help);
}

static struct flag split_flag(const char *word)
{
    const char *name = word + (word[1] == '-' ? 2 : 1);
    const char *equals = strchr(name, '=');
    return (struct flag){word, {name, strcspn(name, "=")}, equals ? equals + 1 : NULL};
}

static int take_value(struct flag *flag, char ***rest, struct error *error)
{
    if (!flag->value && **rest)
        flag->value = *(*rest)++;
    return flag->value ? 0 : error_set(error, "%s needs a value", flag->word);
}

static int apply_option(const struct option *option, const char **value, struct flag *flag,
                        char ***rest, struct error *error)
{
    if (!option->value_name && flag->value)
        return error_set(error, "--%s takes no value", option->name);
    if (option->value_name && take_value(flag, rest, error) < 0)
        return -EINVAL;
    *value = option->value_name ? flag->value : "";
    return 0;
}

static int apply_setting(const struct policy_setting *setting, struct arguments *arguments,
                         struct flag *flag, char ***rest, struct error *error)
{
    if (take_value(flag, rest, error) < 0)
        return -EINVAL;
    if (setting->set(&arguments->policy, flag->value, error) < 0)
        return error_wrap(error, "--%s", setting->name);
    strlist_adopt(&arguments->policy_flags, alloc_format("--%s=%s", setting->name, flag->value));
    return 0;
}

static int apply_word(const struct command *command, struct arguments *arguments, char ***rest,
                      struct error *error)
{
    const char *word = *(*rest)++;
    if (word[0] != '-')
        return error_set(error, "unexpected argument '%s'", word);
    struct flag flag = split_flag(word);
    for (size_t i = 0; command->options[i].name; i++) {
        const struct option *option = &command->options[i];
        if (slice_equals(flag.name, option->name) ||
            (flag.name.size == 1 && flag.name.data[0] == option->letter))
            return apply_option(option, &arguments->values[i], &flag, rest, error);
    }
    for (const struct policy_setting *setting = POLICY_SETTINGS; setting->name; setting++)
        if (slice_equals(flag.name, setting->name))
            return apply_setting(setting, arguments, &flag, rest, error);
    if (!isupper((unsigned char)flag.name.data[0]) || !memchr(flag.name.data, '.', flag.name.size))
        return error_set(error, "unknown option '%s'", word);
    if (take_value(&flag, rest, error) < 0)
        return -EINVAL;
    strlist_adopt(&arguments->ipython,
                  alloc_format("--%.*s=%s", SLICE_ARGS(flag.name), flag.value));
    return 0;
}

static int parse_and_run(const struct command *command, struct arguments *arguments, char **argv)
{
    struct error error;
    while (*argv) {
        if (!strcmp(*argv, "--help") || !strcmp(*argv, "-h")) {
            print_help(command);
            return EXIT_SUCCESS;
        }
        if (apply_word(command, arguments, &argv, &error) < 0) {
            log_line("%s\nSee `redoubt %s --help`.", error.text, command->name);
            return EXIT_USAGE;
        }
    }
    int status = command->run(arguments, &error);
    if (status < 0)
        log_line("%s", error.text);
    return status < 0 ? EXIT_FAILURE : status;
}

int command_main(const struct command *command, char **argv)
{
    struct arguments arguments = {0};
    policy_init(&arguments.policy);
    int status = parse_and_run(command, &arguments, argv);
    policy_free(&arguments.policy);
    strlist_free(&arguments.policy_flags);
    strlist_free(&arguments.ipython);
    return status;
}
