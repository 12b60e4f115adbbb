/* `redoubt prepare`: fetches and sets up what a back end needs besides its programs. */
#include "kernel/cli/command.h"
#include "sandbox/backends/backends.h"
#include "sandbox/backends/dependencies.h"

#include <stdio.h>

static const struct option OPTIONS[] = {{0}};

static int fill(const char *folder, const void *backend, struct error *error)
{
    return ((const struct backend *)backend)->prepare(folder, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    int index = policy_choose_backend(
        BACKENDS, arguments->words.count == 1 ? arguments->words.items[0] : "", error);
    if (index < 0) {
        log_line("give one back end: %s", error->text);
        return EXIT_USAGE;
    }
    const struct backend *backend = BACKENDS[index];
    if (backend->prepare && dependencies_fill(backend->name, true, fill, backend, error) < 0)
        return -EIO;
    printf("%s %s.\n", backend->name, backend->prepare ? "is prepared" : "needs no preparing");
    return EXIT_SUCCESS;
}

const struct command COMMAND_PREPARE = {
    .name = "prepare",
    .usage = "BACKEND",
    .summary = "Fetch and set up the guest of microvm, or Pyodide for wasm.",
    .options = OPTIONS,
    .takes = TAKES_WORDS,
    .run = run,
};
