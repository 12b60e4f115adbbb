#include "sandbox/workspace/overlay.h"

#include "sandbox/layers/transfer.h"

#include <fcntl.h>
#include <sys/mount.h>

void overlay_forget_lookups(const struct overlay *self)
{
    for (size_t i = 0; i < self->count; i++)
        fsconfig(self->refreshers[i], FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

int overlay_copy_up(const struct overlay *self, const char *folder)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(self->root, *folder ? folder : ".", &name);
    return utimensat(parent, name, NULL, AT_SYMLINK_NOFOLLOW);
}
