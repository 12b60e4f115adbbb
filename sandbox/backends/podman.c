/* Podman: a container on a thin layer, over the host's programs or an image of the user's. */
#include "common/path.h"
#include "sandbox/backends/backend.h"
#include "sandbox/backends/nest.h"
#include "sandbox/backends/supplies.h"
#include "sandbox/mounts.h"
#include "sandbox/payload.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { NOTE_PODMAN, NOTE_RUNC };

static int equip(struct spec *spec, const struct policy *policy, struct error *error)
{
    (void)policy;
    static const char *const programs[] = {[NOTE_PODMAN] = "podman", [NOTE_RUNC] = "runc"};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        char *path = supplies_find_program(spec, programs[i], "podman runc", error);
        if (!path)
            return -ENOENT;
        strlist_adopt(&spec->notes, path);
    }
    return 0;
}

static int list_command(const struct spec *spec, const struct view *view,
                        const struct strlist *init, struct strlist *command, struct error *error)
{
    (void)spec;
    (void)view;
    (void)error;
    strlist_add(command, "/bin/bash");
    strlist_add(command, "-c");
    strlist_add(command, init->items[init->count - 1]);
    return 0;
}

const struct backend BACKEND_PODMAN = {
    .name = "podman",
    .traits = BACKEND_FORKS | BACKEND_REACHES_HOSTS | BACKEND_TAKES_IMAGES | BACKEND_STARTS_SLOWLY |
              BACKEND_MOUNTS,
    .own_memory = 64 * MIB,
    .own_pids = 64,
    .equip = equip,
    .list_command = list_command,
};
