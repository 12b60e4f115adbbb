#include "common/version.h"
#include "kernel/cli/command.h"
#include "sandbox/launcher/launcher.h"

#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void print_usage(FILE *out)
{
    fprintf(out,
            "Redoubt, a Jupyter kernel that runs Python in a sandbox and survives its crashes.\n\n"
            "Usage: redoubt (COMMAND [OPTIONS] | --version)\n\n");
    for (size_t i = 0; COMMANDS[i]; i++)
        fprintf(out, "  %-9s %s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
    fprintf(out, "\n`redoubt COMMAND --help` lists a command's options.\n");
}

static void *allocate_for_jansson(size_t size)
{
    return alloc_resize(NULL, size, 1);
}

static void prepare_process(void)
{
    /* A closed standard descriptor would be taken by a socket, which log lines would then go to. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_FAILURE);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a journal that cannot grow must not end the kernel */
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, no child can be waited for */
    json_set_alloc_funcs(allocate_for_jansson, free);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    prepare_process();
    if (!strcmp(name, LAUNCHER_COMMAND))
        return launcher_main(argv);
    const struct command *command = command_find(name);
    if (command)
        return command_main(command, argv + 2);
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
