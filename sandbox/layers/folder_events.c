#include "sandbox/layers/folder_events.h"

#include "common/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/utsname.h>

/* Before it, writes through an overlay raise no event on the upper file. */
#define FIRST_RELEASE "6.5"
#define CHANGES (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE)

struct tripwire {
    int fd;
    bool broken; /* a folder could not be watched */
};

struct tripwire *tripwire_new(void)
{
    struct utsname system;
    if (uname(&system) < 0 || strverscmp(system.release, FIRST_RELEASE) < 0)
        return NULL;
    struct tripwire *tripwire = alloc_zeroed(sizeof *tripwire);
    tripwire->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    return tripwire;
}

static void watch(struct tripwire *self, int folder, uint32_t events)
{
    AUTO_FREE char *path = alloc_format("/proc/self/fd/%d", folder);
    self->broken |= inotify_add_watch(self->fd, path, events) < 0;
}

void tripwire_lay(struct tripwire *tripwire, int inner, int outer)
{
    /* A file that is opened may be mapped, and writes to a mapping raise no event. */
    if (tripwire)
        watch(tripwire, inner, CHANGES | IN_OPEN);
    if (tripwire && outer >= 0)
        watch(tripwire, outer, CHANGES);
}

bool tripwire_check(struct tripwire *tripwire)
{
    if (!tripwire || tripwire->broken)
        return true;
    AUTO_BUFFER struct buffer events = {0};
    bool tripped = false;
    for (; buffer_read(&events, tripwire->fd, 64 * KIB) > 0; buffer_clear(&events)) {
        struct inotify_event event;
        for (struct slice rest = buffer_slice(&events), part;
             slice_take(&rest, sizeof event, &part);) {
            memcpy(&event, part.data, sizeof event);
            tripped |= event.mask != (IN_OPEN | IN_ISDIR); /* as each survey does */
            slice_take(&rest, event.len, &part);
        }
    }
    return tripped;
}

void tripwire_free(struct tripwire *tripwire)
{
    if (tripwire)
        alloc_close_at(&tripwire->fd);
    free(tripwire);
}
