/* The executable `redoubt`; see common/os/program.h. */
#include "common/os/program.h"
#include "kernel/cli/command.h"
#include "sandbox/launcher/launcher.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    struct error error;
    if (strcmp(name, LAUNCHER_COMMAND) != 0 && strcmp(name, COMMAND_EXEC.name) != 0) {
        AUTO_FREE char *rest = program_find(PROGRAM_MAIN_NAME);
        execv(rest, argv);
        error_errno(&error, "cannot run %s, which has to lie beside " PROGRAM_NAME, rest);
    } else if (program_init(false, &error) == 0) {
        return strcmp(name, LAUNCHER_COMMAND) != 0 ? command_main(NULL, &COMMAND_EXEC, argv + 2)
                                                   : launcher_main(argv);
    }
    log_line("%s", error.text);
    return EXIT_FAILURE;
}
