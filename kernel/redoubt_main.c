/* The executable `redoubt-main`, and the table of commands; see common/os/program.h. */
#include "common/os/program.h"
#include "common/version.h"
#include "kernel/cli/command.h"

#include <stdio.h>

static const struct command *const COMMANDS[] = {&COMMAND_KERNEL,
                                                 &COMMAND_INSTALL,
                                                 &COMMAND_EXEC,
                                                 &COMMAND_RUN,
                                                 &COMMAND_CONTEXT,
                                                 &COMMAND_MCP,
                                                 &COMMAND_SERVE,
                                                 &COMMAND_POOL,
                                                 &COMMAND_CHANGES,
                                                 &COMMAND_FORGET,
                                                 &COMMAND_PREPARE,
                                                 &COMMAND_DOCTOR,
                                                 &COMMAND_POLICY,
                                                 &COMMAND_MANUAL,
                                                 &COMMAND_COMPLETE,
                                                 &COMMAND_MAP,
                                                 NULL};

static void print_usage(FILE *out)
{
    fprintf(out,
            "Redoubt, a Jupyter kernel that runs Python in a sandbox and survives its crashes.\n\n"
            "Usage: redoubt (COMMAND [OPTIONS] | --version)\n\n");
    for (size_t i = 0; COMMANDS[i]; i++)
        fprintf(out, "  %-9s %s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
    fprintf(out, "\n`redoubt COMMAND --help` lists a command's options.\n");
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    struct error error;
    if (program_init(true, &error) < 0) {
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }
    const struct command *command = command_find(COMMANDS, name);
    if (command)
        return command_main(COMMANDS, command, argv + 2);
    if (!strcmp(name, "--version")) {
        puts("redoubt " REDOUBT_VERSION);
        return EXIT_SUCCESS;
    }
    if (!strcmp(name, "--help") || !strcmp(name, "-h")) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (*name)
        log_line("unknown command '%s'\n", name);
    print_usage(stderr);
    return EXIT_USAGE;
}
