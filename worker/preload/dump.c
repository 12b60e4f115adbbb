#include "worker/preload/dump.h"

#include "sandbox/init/init.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t loaded_inode, anonymous_from;

bool dump_is_system_area(const struct area *area)
{
    return !strcmp(area->path, "[vdso]") || !strncmp(area->path, "[vvar", strlen("[vvar"));
}

void dump_identify(struct dump_header *header)
{
    header->magic = DUMP_MAGIC;
    memset(header->boot, 0, sizeof header->boot);
    memset(header->program, 0, sizeof header->program);
    system_read_text("/proc/sys/kernel/random/boot_id", header->boot, sizeof header->boot);
    system_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)header->program,
                sizeof header->program - 1, 0, 0);
}

void dump_note_loaded(void)
{
    struct stat status;
    int fd = system_open(INIT_DUMP, O_RDONLY, 0);
    if (system_stat(fd, "", &status, AT_EMPTY_PATH) < 0 ||
        pread(fd, &anonymous_from, sizeof anonymous_from,
              offsetof(struct dump_header, anonymous_from)) < 0)
        _exit(1);
    loaded_inode = status.st_ino;
    close(fd);
}

bool dump_holds_anonymous(const struct area *area)
{
    return loaded_inode && area->inode == loaded_inode && !area->is_shared &&
           area->offset >= anonymous_from && !strncmp(area->path, INIT_DUMP, strlen(INIT_DUMP));
}

static int discard_within(const struct area *area, void *context)
{
    const uint64_t *range = context;
    uint64_t start = area->start > range[0] ? area->start : range[0];
    uint64_t end = area->end < range[1] ? area->end : range[1];
    /* The caller would go on to take the old contents for zeroes. */
    if (start < end && dump_holds_anonymous(area) &&
        system_call(SYS_mmap, (long)start, (long)(end - start), area->protection,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == -1)
        __builtin_trap();
    return area->end >= range[1];
}

void dump_discard(void *start, size_t size)
{
    int saved = errno;
    uint64_t range[] = {(uint64_t)start, (uint64_t)start + size};
    /* That advice fails unless the whole range is anonymous. */
    if (loaded_inode && range[0] % DUMP_PAGE_SIZE == 0 &&
        system_call(SYS_madvise, (long)start, (long)size, MADV_FREE, 0, 0, 0) < 0 &&
        memory_map_visit(MEMORY_MAP_SHORT, discard_within, range) < 0)
        __builtin_trap();
    errno = saved;
}

/* The part that it gains would else show what follows in the dump. */
INTERPOSE(void *, mremap, char *start, size_t size, size_t new_size, int flags, void *target)
{
    char *moved = NEXT(void *(*)(void *, size_t, size_t, int, ...), "mremap")(start, size, new_size,
                                                                              flags, target);
    size_t kept = (size + DUMP_PAGE_SIZE - 1) / DUMP_PAGE_SIZE * DUMP_PAGE_SIZE;
    if (moved != MAP_FAILED && new_size > kept)
        dump_discard(moved + kept, new_size - kept);
    return moved;
}
