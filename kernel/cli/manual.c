/* `redoubt manual`: the man page, made from the tables that --help comes from. */
#include "common/embed.h"
#include "common/version.h"
#include "kernel/cli/command.h"

#include <stdio.h>

EMBED(page, "kernel/cli/manual.roff")

static const struct option OPTIONS[] = {{0}};

/* So that roff takes none of it for a request, an escape or a typographic mark. */
static void print_text(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++)
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '`' || *text == '\\')
            fputs(*text == '`' ? "\\(ga" : "\\e", stdout);
        else
            putchar(*text);
    putchar('\n');
}

static void print_entry(const char *term, const char *help)
{
    fputs(".TP\n.B\n", stdout);
    print_text(term);
    print_text(help);
}

static void print_command(const struct command *command)
{
    printf(".SS redoubt %s\n", command->name);
    AUTO_FREE char *usage = alloc_format("redoubt %s %s", command->name, command->usage);
    print_text(usage);
    puts(".PP");
    print_text(command->summary);
    for (const struct option *option = command->options; option->name; option++) {
        AUTO_FREE char *flag = command_spell_flag(option->letter, option->name, option->value_name);
        print_entry(flag, option->help);
    }
    if (command->takes & TAKES_IPYTHON)
        print_entry("--Class.trait=VALUE", "an option for IPython");
}

static void print_setting(const struct policy_setting *setting)
{
    AUTO_FREE char *flag = command_spell_flag(0, setting->name, setting->value_name);
    AUTO_BUFFER help = {0};
    buffer_printf(&help, "%s%s", setting->help, setting->repeatable ? "; repeatable" : "");
    for (enum profile profile = 0; setting->defaults[0] && profile < PROFILE_COUNT; profile++)
        buffer_printf(&help, "%s%s: %s%s", profile ? ", " : " (", policy_profile_name(profile),
                      setting->defaults[profile], profile == PROFILE_COUNT - 1 ? ")" : "");
    print_entry(flag, buffer_string(&help));
}

static int run(struct arguments *arguments, struct error *error)
{
    (void)error;
    puts(".TH REDOUBT 1 " REDOUBT_DATE " \"Redoubt " REDOUBT_VERSION "\"");
    for (struct slice rest = embedded_page(), line; slice_take_line(&rest, &line);)
        if (slice_equals(line, "@COMMANDS@"))
            for (size_t i = 0; arguments->commands[i]; i++)
                print_command(arguments->commands[i]);
        else if (slice_equals(line, "@POLICY@"))
            for (size_t i = 0; POLICY_SETTINGS[i].name; i++)
                print_setting(&POLICY_SETTINGS[i]);
        else
            printf("%.*s\n", SLICE_ARGS(line));
    return EXIT_SUCCESS;
}

const struct command COMMAND_MANUAL = {
    .name = "manual",
    .usage = "| man -l -",
    .summary = "Print the source of the man page.",
    .options = OPTIONS,
    .run = run,
};
