/*
 * Replaces the memory of a worker that is starting with a dump, if its sandbox has one that fits.
 *
 * No code of the process outlasts that. So the work is first written down as a list of system
 * calls, in a scratch mapping that neither the process nor the dump has, and a few instructions
 * there make them.
 */
#include "worker/preload/dump.h"

#ifdef __x86_64__

#include "common/protocol.h"
#include "sandbox/init/init.h"
#include "worker/preload/threads.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define END_OF_MEMORY UINT64_C(0x7ffffffff000)
#define SCRATCH_GAP (UINT64_C(1) << 36)
#define MAX_SYSTEM_AREAS 8
#define MAX_SYSTEM_AREA_SIZE (UINT64_C(64) * DUMP_PAGE_SIZE)
#define CALLS_FOR_REGION 3
#define LAST_CALL UINT64_MAX

struct call {
    uint64_t number, arguments[6];
};

struct scratch {
    char code[DUMP_PAGE_SIZE];
    char system_areas[MAX_SYSTEM_AREAS][MAX_SYSTEM_AREA_SIZE]; /* where those wait meanwhile */
    struct dump_header header;
    struct region regions[DUMP_MAX_REGIONS];
    char paths[DUMP_MAX_PATHS_SIZE];
    struct call calls[(DUMP_MAX_REGIONS + MAX_SYSTEM_AREAS) * CALLS_FOR_REGION];
    size_t call_count;
    uint64_t system_sizes[MAX_SYSTEM_AREAS];
    size_t system_count, system_placed;
    uint64_t dump, spare; /* descriptors: that of the dump, and the lowest that is free */
};

/*
 * Takes the calls, and exits with 125 if one fails. The arguments of LAST_CALL are a stack, a
 * function, and two arguments for that.
 */
extern const char make_calls[] __attribute__((visibility("hidden")));
extern const char make_calls_end[] __attribute__((visibility("hidden")));
__asm__(".pushsection .rodata\n"
        "make_calls: mov %rdi, %rbx\n"
        "1: mov (%rbx), %rax; mov 8(%rbx), %rdi; mov 16(%rbx), %rsi; mov 24(%rbx), %rdx\n"
        "   mov 32(%rbx), %r10; mov 40(%rbx), %r8; mov 48(%rbx), %r9; add $56, %rbx\n"
        "   cmp $-1, %rax; je 2f\n"
        "   syscall; cmp $-4095, %rax; jb 1b\n"
        "   mov $231, %eax; mov $125, %edi; syscall\n"
        "2: mov %rdi, %rsp; mov %rsi, %rax; mov %rdx, %rdi; mov %r10, %rsi; call *%rax\n"
        "make_calls_end: .popsection");

#define ADD_CALL(self, number, ...)                                                                \
    ((self)->calls[(self)->call_count++] = (struct call){number, {__VA_ARGS__}})

static bool read_at(int fd, void *bytes, uint64_t size, uint64_t offset)
{
    return pread(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

static bool read_header(int fd, struct dump_header *header)
{
    static struct dump_header own;
    uint64_t last = 0;
    dump_identify(&own);
    return read_at(fd, header, sizeof *header, 0) && header->magic == own.magic &&
           !memcmp(header->boot, own.boot, sizeof own.boot) &&
           !memcmp(header->program, own.program, sizeof own.program) &&
           header->region_count <= DUMP_MAX_REGIONS && header->paths_size < DUMP_MAX_PATHS_SIZE &&
           read_at(fd, &last, sizeof last, header->end) && last == DUMP_MAGIC;
}

static struct scratch *map_scratch(int fd, const struct dump_header *header)
{
    struct region region;
    for (uint64_t i = 0, end = 0; i < header->region_count; i++, end = region.start + region.size) {
        if (!read_at(fd, &region, sizeof region, sizeof *header + i * sizeof region))
            break;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the dump has it as a number
        char *middle = (char *)((end / 2 + region.start / 2) / DUMP_PAGE_SIZE * DUMP_PAGE_SIZE);
        if (region.start - end > SCRATCH_GAP &&
            mmap(middle, sizeof(struct scratch), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == middle)
            return (struct scratch *)middle;
    }
    return NULL;
}

static void add_move(struct scratch *self, uint64_t from, uint64_t size, uint64_t to)
{
    ADD_CALL(self, SYS_mremap, from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

static int set_aside(const struct area *area, void *context)
{
    struct scratch *self = context;
    uint64_t size = area->end - area->start;
    if (!dump_is_system_area(area))
        return 0;
    if (self->system_count == MAX_SYSTEM_AREAS || size > MAX_SYSTEM_AREA_SIZE)
        return -E2BIG;
    add_move(self, area->start, size, (uint64_t)self->system_areas[self->system_count]);
    self->system_sizes[self->system_count++] = size;
    return 0;
}

static void add_mapping(struct scratch *self, const struct region *region, uint64_t flags,
                        uint64_t fd)
{
    ADD_CALL(self, SYS_mmap, region->start, region->size, (uint64_t)region->protection,
             flags | MAP_FIXED | (region->is_unreserved ? MAP_NORESERVE : 0), fd,
             flags & MAP_ANONYMOUS ? 0 : region->offset);
}

static bool add_file(struct scratch *self, const struct region *region)
{
    struct stat status;
    const char *path = self->paths + region->path % DUMP_MAX_PATHS_SIZE;
    bool is_open =
        region > self->regions && region[-1].kind == REGION_FILE && region[-1].path == region->path;
    if (is_open)
        self->call_count--; /* which would have closed it */
    else
        ADD_CALL(self, SYS_open, (uint64_t)path, O_RDONLY);
    add_mapping(self, region, MAP_PRIVATE, self->spare);
    ADD_CALL(self, SYS_close, self->spare);
    return is_open || (system_stat(AT_FDCWD, path, &status, 0) == 0 &&
                       status.st_ino == region->inode && system_date_of(&status) == region->date);
}

static bool add_region(struct scratch *self, const struct region *region)
{
    size_t next = self->system_placed;
    switch (region->kind) {
    case REGION_FILE:
        return add_file(self, region);
    case REGION_SYSTEM:
        if (next == self->system_count || self->system_sizes[next] != region->size)
            return false;
        add_move(self, (uint64_t)self->system_areas[self->system_placed++], region->size,
                 region->start);
        break;
    case REGION_EMPTY:
        add_mapping(self, region, MAP_PRIVATE | MAP_ANONYMOUS, 0);
        break;
    case REGION_WIPED:
        add_mapping(self, region, MAP_PRIVATE | MAP_ANONYMOUS, 0);
        ADD_CALL(self, SYS_madvise, region->start, region->size, MADV_WIPEONFORK);
        break;
    case REGION_SHARED:
        add_mapping(self, region, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, 0);
        break;
    case REGION_OUTPUT:
        add_mapping(self, region, MAP_SHARED, CHILD_SHM);
        break;
    case REGION_STACK:
        add_mapping(self, region, MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN, 0);
        ADD_CALL(self, SYS_pread64, self->dump, region->start, region->size, region->offset);
        break;
    default:
        add_mapping(self, region, MAP_PRIVATE, self->dump);
    }
    return true;
}

static bool list_calls(struct scratch *self)
{
    struct dump_header *header = &self->header;
    uint64_t start = (uint64_t)self;
    uint64_t end = start + (sizeof *self / DUMP_PAGE_SIZE + 1) * DUMP_PAGE_SIZE;
    uint64_t regions_size = header->region_count * sizeof *self->regions;
    if (!read_at((int)self->dump, self->regions, regions_size, sizeof *header) ||
        !read_at((int)self->dump, self->paths, header->paths_size, sizeof *header + regions_size) ||
        memory_map_visit(MEMORY_MAP_SHORT, set_aside, self) < 0)
        return false;
    ADD_CALL(self, SYS_munmap, 0, start);
    ADD_CALL(self, SYS_munmap, end, END_OF_MEMORY - end);
    for (size_t i = 0; i < header->region_count; i++)
        if (!add_region(self, &self->regions[i]))
            return false;
    header->layout.auxv = (__u64 *)header->vector;
    ADD_CALL(self, SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, (uint64_t)&header->layout,
             sizeof header->layout);
    ADD_CALL(self, SYS_arch_prctl, ARCH_SET_FS, header->tls);
    ADD_CALL(self, SYS_close, self->dump);
    ADD_CALL(self, LAST_CALL, (header->stack - DUMP_PAGE_SIZE) & ~UINT64_C(15),
             (uint64_t)header->resume, start, sizeof *self);
    return self->system_placed == self->system_count;
}

/* Returns only if the dump is of no use, and Python then starts as always. */
static void load(struct scratch *self)
{
    sigset_t all;
    sigfillset(&all);
    memcpy(self->code, make_calls, (size_t)(make_calls_end - make_calls));
    if (!list_calls(self) || mprotect(self->code, sizeof self->code, PROT_READ | PROT_EXEC) < 0)
        return;
    sigprocmask(SIG_SETMASK, &all, NULL);
    threads_detach_own();
    ((void (*)(const struct call *))(void *)self->code)(self->calls);
}

/* A program that a cell starts may have this library too, but not the descriptors to init. */
__attribute__((constructor)) static void load_dump(void)
{
    static struct dump_header header;
    int fd = fcntl(CHILD_RECORDS, F_GETFD) == 0 ? system_open(INIT_DUMP, O_RDONLY, 0) : -1;
    if (fd < 0)
        return;
    struct scratch *scratch = read_header(fd, &header) ? map_scratch(fd, &header) : NULL;
    if (scratch) {
        scratch->header = header;
        scratch->dump = (uint64_t)fd;
        scratch->spare = (uint64_t)dup(fd);
        close((int)scratch->spare);
        load(scratch);
        munmap(scratch, sizeof *scratch);
    }
    close(fd);
}

#endif
