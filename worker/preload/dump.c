#include "worker/preload/dump.h"

#include "sandbox/init/init.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct loaded {
    struct stat status; /* zeroes if there is none */
    uint64_t anonymous_from;
};

static struct loaded newer, older;
static const struct loaded *base;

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

static struct loaded read_loaded(const char *path)
{
    struct loaded loaded = {0};
    int fd = system_open(path, O_RDONLY, 0);
    if (fd < 0 && errno == ENOENT)
        return loaded;
    if (system_stat(fd, "", &loaded.status, AT_EMPTY_PATH) < 0 ||
        pread(fd, &loaded.anonymous_from, sizeof loaded.anonymous_from,
              offsetof(struct dump_header, anonymous_from)) < 0)
        _exit(1);
    close(fd);
    return loaded;
}

void dump_note_loaded(bool is_template)
{
    newer = read_loaded(INIT_DUMP);
    older = read_loaded(INIT_DUMP_BASE);
    base = is_template ? NULL : older.status.st_size > newer.status.st_size ? &older : &newer;
}

static bool maps(const struct area *area, const struct loaded *loaded)
{
    return area->inode && area->inode == loaded->status.st_ino && !area->is_shared &&
           !strncmp(area->path, INIT_DUMP, strlen(INIT_DUMP));
}

const struct stat *dump_find_base(const struct area *area)
{
    return base && maps(area, base) ? &base->status : NULL;
}

bool dump_holds_anonymous(const struct area *area)
{
    const struct loaded *loaded = maps(area, &older) ? &older : &newer;
    return maps(area, loaded) && area->offset >= loaded->anonymous_from;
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
    if (newer.status.st_ino && range[0] % DUMP_PAGE_SIZE == 0 &&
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
