#include "sandbox/broker/file_call.h"

#include <fcntl.h>

int file_call_find(const struct file_call *self, struct node *node)
{
    if (!*self->path && (self->flags & AT_EMPTY_PATH))
        return lookup_descriptor(self->lookup, self->at, node);
    return lookup_path(self->lookup, self->at, self->path,
                       self->flags & AT_SYMLINK_NOFOLLOW ? 0 : LOOKUP_FOLLOWS, node);
}

mode_t file_call_mask(const struct file_call *self, uint64_t mode)
{
    return (mode_t)(mode & (ACCESSPERMS | S_ISVTX) &
                    ~notification_read_status(self->call, "Umask:", 8));
}
