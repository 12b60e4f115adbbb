#include "kernel/cli/command.h"

#include "common/os/path.h"
#include "kernel/cli/installed_flags.h"
#include "sandbox/backends/backends.h"
#include "sandbox/policy/config.h"

#include <ctype.h>
#include <stdio.h>

/* One flag as it was written. */
struct flag {
    const char *word;
    struct slice name;
    const char *value; /* after its "=", or NULL */
};

char *command_spell_flag(char letter, const char *name, const char *value_name)
{
    AUTO_FREE char *prefix = letter ? alloc_format("-%c, ", letter) : alloc_string("");
    return alloc_format("%s--%s %s", prefix, name, value_name ? value_name : "");
}

static void print_flag(char letter, const char *name, const char *value_name, const char *help)
{
    AUTO_FREE char *flag = command_spell_flag(letter, name, value_name);
    printf("  %-36s %s\n", flag, help);
}

/* Both are a name, with or without "=" and a value. */
static bool is_of_setting(const char *flag, const char *name)
{
    return slice_is_same((struct slice){flag, strcspn(flag, "=")},
                         (struct slice){name, strcspn(name, "=")});
}

static void print_help(const struct command *self)
{
    printf("Usage: redoubt %s %s\n\n%s\n\n", self->name, self->usage, self->summary);
    for (const struct option *option = self->options; option->name; option++)
        print_flag(option->letter, option->name, option->value_name, option->help);
    if (self->takes & TAKES_IPYTHON)
        print_flag(0, "Class.trait=VALUE", NULL, "an option for IPython");
    if (!(self->takes & TAKES_POLICY))
        return;
    printf("\nPolicy (sizes read 512M or 2G, times 30s or 10m, and 0 is no limit):\n");
    for (const struct policy_setting *setting = POLICY_SETTINGS; setting->name; setting++) {
        const char *value = setting->defaults[self->profile];
        for (const char *const *own = self->defaults; *own; own++)
            value = is_of_setting(*own, setting->name) ? strchr(*own, '=') + 1 : value;
        AUTO_FREE char *help =
            value ? alloc_format("%s (%s)", setting->help, value) : alloc_string(setting->help);
        print_flag(0, setting->name, setting->value_name, help);
    }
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

static int apply_pair(const struct option *option, struct strlist *pairs, struct flag *flag,
                      char ***rest, struct error *error)
{
    if (take_value(flag, rest, error) < 0 || !**rest)
        return error_set(error, "%s needs two words: %s", flag->word, option->value_name);
    STRLIST_ADD(pairs, option->name, flag->value, **rest);
    ++*rest;
    return 0;
}

static int apply_setting(const struct policy_setting *setting, struct arguments *arguments,
                         struct flag *flag, char ***rest, struct error *error)
{
    if (!setting->value_name && !flag->value)
        flag->value = "on";
    if (take_value(flag, rest, error) < 0)
        return -EINVAL;
    /* A kernel that gets these flags may start in another folder. */
    AUTO_FREE char *expanded = path_expand(flag->value);
    bool is_folder = slice_is_among(slice_of(setting->name), "project ipython-dir") && *expanded &&
                     strcmp(expanded, "none") != 0;
    AUTO_FREE char *value = is_folder ? path_absolute(expanded) : alloc_string(flag->value);
    strlist_adopt(&arguments->policy_flags, alloc_format("%s=%s", setting->name, value));
    return 0;
}

static int apply_ipython_option(struct arguments *arguments, struct flag *flag, char ***rest,
                                struct error *error)
{
    static const char *const aliases[][2] = {{"matplotlib", "InteractiveShellApp.matplotlib"},
                                             {"ext", "InteractiveShellApp.extra_extensions"},
                                             {"log-level", "Application.log_level"}};
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        flag->name = slice_equals(flag->name, aliases[i][0]) ? slice_of(aliases[i][1]) : flag->name;
    bool is_withheld = slice_equals(flag->name, "profile-dir");
    if (!is_withheld &&
        (!isupper((unsigned char)flag->name.data[0]) || !slice_contains(flag->name, ".")))
        return error_set(error, "unknown option '%s'", flag->word);
    if (take_value(flag, rest, error) < 0)
        return -EINVAL;
    if (is_withheld)
        log_line("--%.*s is ignored, since cells do not see your IPython profiles. Give "
                 "--ipython-dir, or options as --Class.trait=VALUE.",
                 SLICE_ARGS(flag->name));
    else
        strlist_adopt(&arguments->ipython,
                      alloc_format("--%.*s=%s", SLICE_ARGS(flag->name), flag->value));
    return 0;
}

static void take_words(const struct command *self, struct arguments *arguments, const char *first,
                       char ***rest)
{
    bool is_word = strcmp(first, "--") != 0;
    if (is_word)
        strlist_add(&arguments->words, first);
    while ((!is_word || (self->takes & TAKES_CODE)) && **rest)
        strlist_add(&arguments->rest, *(*rest)++);
}

static int apply_word(const struct command *self, struct arguments *arguments, char ***rest,
                      struct error *error)
{
    const char *word = *(*rest)++;
    bool is_flag = word[0] == '-' && word[1] && strcmp(word, "--") != 0;
    if (!is_flag && !(self->takes & TAKES_WORDS))
        return error_set(error, "unexpected argument '%s'", word);
    if (!is_flag) {
        take_words(self, arguments, word, rest);
        return 0;
    }
    struct flag flag = split_flag(word);
    for (size_t i = 0; self->options[i].name; i++) {
        const struct option *option = &self->options[i];
        if (!slice_equals(flag.name, option->name) &&
            (flag.name.size != 1 || flag.name.data[0] != option->letter))
            continue;
        if (option->value_name && strchr(option->value_name, ' '))
            return apply_pair(option, &arguments->pairs, &flag, rest, error);
        int result = apply_option(option, &arguments->values[i], &flag, rest, error);
        if (option->letter == 'c' && (self->takes & TAKES_CODE))
            take_words(self, arguments, "--", rest);
        return result;
    }
    /* Any user can read a command line, so the Python API has NAME=VALUE in that variable. */
    if (slice_equals(flag.name, "env-in") && flag.value && getenv(flag.value))
        flag = (struct flag){word, SLICE("env"), getenv(flag.value)};
    const struct policy_setting *setting = policy_find_setting(flag.name);
    if (setting && (self->takes & TAKES_POLICY))
        return apply_setting(setting, arguments, &flag, rest, error);
    if (!(self->takes & TAKES_IPYTHON))
        return error_set(error, "unknown option '%s'", word);
    return apply_ipython_option(arguments, &flag, rest, error);
}

/* `words` has to last as long as the arguments. */
static int apply_installed_flags(const struct command *self, struct arguments *arguments,
                                 struct strlist *words, struct error *error)
{
    if (installed_flags_read(words, error) < 0)
        return -EINVAL;
    int result = 0;
    for (char **rest = words->items; result == 0 && rest && *rest;)
        result = apply_word(self, arguments, &rest, error);
    return result;
}

int command_resolve_policy(const struct command *self, struct strlist *flags, struct policy *policy,
                           struct error *error)
{
    size_t given = flags->count;
    if (config_resolve(policy, self->profile, BACKENDS, ".", flags, error) < 0)
        return -EINVAL;
    for (const char *const *own = self->defaults; *own && policy->profile == self->profile; own++) {
        bool is_set = false;
        for (size_t i = 0; i < policy->given.count; i++)
            is_set |= is_of_setting(policy->given.items[i], *own);
        if (!is_set)
            strlist_add(flags, *own);
    }
    if (flags->count == given)
        return 0;
    policy_free(policy);
    return config_resolve(policy, self->profile, BACKENDS, ".", flags, error);
}

static int resolve_policy(const struct command *self, struct arguments *arguments,
                          struct error *error)
{
    arguments->given_flags = arguments->policy_flags.count;
    return command_resolve_policy(self, &arguments->policy_flags, &arguments->policy, error);
}

static int parse_and_run(const struct command *self, struct arguments *arguments, char **argv)
{
    struct error error;
    AUTO_STRLIST words = {0};
    bool is_as_installed =
        (self->takes & TAKES_INSTALLED) && *argv && !strcmp(*argv, INSTALLED_FLAGS_OPTION);
    int result = is_as_installed ? apply_installed_flags(self, arguments, &words, &error) : 0;
    argv += is_as_installed;
    while (result == 0 && *argv) {
        if (!strcmp(*argv, "--help") || !strcmp(*argv, "-h")) {
            print_help(self);
            return EXIT_SUCCESS;
        }
        result = apply_word(self, arguments, &argv, &error);
    }
    if (result == 0 && (self->takes & TAKES_POLICY))
        result = resolve_policy(self, arguments, &error);
    if (result < 0) {
        log_line("%s\nSee `redoubt %s --help`.", error.text, self->name);
        return self->failure ? self->failure : EXIT_USAGE;
    }
    int status = self->run(arguments, &error);
    if (status < 0)
        log_line("%s", error.text);
    return status >= 0 ? status : self->failure ? self->failure : EXIT_FAILURE;
}

const struct command *command_find(const struct command *const *command, const char *name)
{
    while (*command && strcmp(name, (*command)->name) != 0)
        command++;
    return *command;
}

int command_find_folder(const char *value, char **real, struct error *error)
{
    AUTO_FREE char *expanded = value ? path_expand(value) : NULL;
    if (value && !(*real = realpath(expanded, NULL)))
        return error_errno(error, "cannot find '%s'", expanded);
    return 0;
}

int command_main(const struct command *const *all, const struct command *command, char **argv)
{
    struct arguments arguments = {.commands = all};
    int status = parse_and_run(command, &arguments, argv);
    policy_free(&arguments.policy);
    strlist_free(&arguments.policy_flags);
    strlist_free(&arguments.ipython);
    strlist_free(&arguments.pairs);
    strlist_free(&arguments.words);
    strlist_free(&arguments.rest);
    return status;
}
