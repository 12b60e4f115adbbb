#include "sandbox/layers/folder_events.h"

#include "common/buffer.h"

#include <sys/inotify.h>
#include <sys/utsname.h>

/* Before it, writes through an overlay raise no event on the upper file. */
#define FIRST_RELEASE "6.5"
#define CHANGES (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE)

struct folder_events {
    int fd;
    bool broken; /* a folder could not be watched */
};

struct folder_events *folder_events_new(void)
{
    struct utsname system;
    if (uname(&system) < 0 || strverscmp(system.release, FIRST_RELEASE) < 0)
        return NULL;
    struct folder_events *events = alloc_zeroed(sizeof *events);
    events->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    return events;
}

static void watch(struct folder_events *self, int folder, uint32_t events)
{
    AUTO_FREE char *path = alloc_format("/proc/self/fd/%d", folder);
    self->broken |= inotify_add_watch(self->fd, path, events) < 0;
}

void folder_events_watch(struct folder_events *self, int upper, int lower)
{
    /* A file that is opened may be mapped, and writes to a mapping raise no event. */
    if (self)
        watch(self, upper, CHANGES | IN_OPEN);
    if (self && lower >= 0)
        watch(self, lower, CHANGES);
}

bool folder_events_check(struct folder_events *self)
{
    if (!self || self->broken)
        return true;
    AUTO_BUFFER bytes = {0};
    bool tripped = false;
    for (; buffer_read(&bytes, self->fd, 64 * KIB) > 0; buffer_clear(&bytes)) {
        struct inotify_event event;
        for (struct slice rest = buffer_slice(&bytes), part;
             slice_take(&rest, sizeof event, &part);) {
            memcpy(&event, part.data, sizeof event);
            tripped |= event.mask != (IN_OPEN | IN_ISDIR); /* as each scan does */
            slice_take(&rest, event.len, &part);
        }
    }
    return tripped;
}

void folder_events_free(struct folder_events *self)
{
    if (self)
        alloc_close_at(&self->fd);
    free(self);
}
