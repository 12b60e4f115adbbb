#include "worker/preload/dump.h"

#include "sandbox/init/init.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Untouched pages are stored with those around them, unless there are more in a row. */
#define MAX_GAP (UINT64_C(16) * DUMP_PAGE_SIZE)
/* The gaps in a large base are longer, so that it is mapped in at most so many parts. */
#define MAX_BASE_PARTS 4096
/* From Linux's admin-guide/mm/pagemap.rst. */
#define PAGE_IN_MEMORY_OR_SWAP (UINT64_C(3) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define OWN_FILES "/.redoubt/" /* each sandbox makes them anew */

static struct dump_header header;
static bool has_plan;
static struct region regions[DUMP_MAX_REGIONS];
static char paths[DUMP_MAX_PATHS_SIZE];
static const char zeroes[DUMP_PAGE_SIZE];

#define FOR_EACH_REGION()                                                                          \
    for (struct region *each = regions; each < regions + header.region_count; each++)

/* Planning */

static int add(const struct area *area, uint64_t start, uint64_t end, enum region_kind kind)
{
    if (header.region_count == DUMP_MAX_REGIONS)
        return -E2BIG;
    if (start < end)
        regions[header.region_count++] =
            (struct region){start, end - start,      area->offset + start - area->start,
                            kind,  area->protection, .is_unreserved = area->is_unreserved};
    return 0;
}

static int add_part_of_file(const struct area *area, uint64_t start, uint64_t end, const char *path,
                            const struct stat *status)
{
    size_t size = strlen(path) + 1;
    if (header.paths_size + size > sizeof paths || add(area, start, end, REGION_FILE))
        return -E2BIG;
    struct region *added = &regions[header.region_count - 1];
    added->inode = status->st_ino;
    added->date = system_date_of(status);
    if (added > regions && added[-1].kind == REGION_FILE && !strcmp(paths + added[-1].path, path)) {
        added->path = added[-1].path;
        return 0;
    }
    added->path = (uint32_t)header.paths_size;
    memcpy(paths + added->path, path, size);
    header.paths_size += size;
    return 0;
}

/* The end of the untouched pages from `start` on. Returns 0 if the map cannot be read. */
static uint64_t skip_untouched(const struct area *area, uint64_t start, int page_map)
{
    static uint64_t pages[4096];
    for (; start < area->end; start += DUMP_PAGE_SIZE) {
        size_t index = (start - area->start) / DUMP_PAGE_SIZE % (sizeof pages / sizeof *pages);
        if (!index && pread(page_map, pages, sizeof pages,
                            (off_t)(start / DUMP_PAGE_SIZE * sizeof *pages)) < 0)
            return 0;
        if ((pages[index] & PAGE_IN_MEMORY_OR_SWAP) && !(pages[index] & PAGE_OF_FILE))
            break;
    }
    return start;
}

/* The others are empty, or those of `base` if that is not NULL. */
static int add_touched_pages(const struct area *area, const struct stat *base, int page_map)
{
    enum region_kind kind =
        base && !dump_holds_anonymous(area) ? REGION_COPIED_FILE : REGION_ANONYMOUS;
    uint64_t part = base ? (uint64_t)base->st_blocks * S_BLKSIZE / MAX_BASE_PARTS : 0;
    uint64_t max_gap = part > MAX_GAP ? part : MAX_GAP;
    uint64_t done = area->start;
    for (uint64_t start = done, end; start < area->end; start = end + DUMP_PAGE_SIZE) {
        if (!(end = skip_untouched(area, start, page_map)))
            return -errno;
        bool is_empty_edge = !base && (start == area->start || end == area->end);
        if (end - start <= max_gap && !is_empty_edge)
            continue;
        if (add(area, done, start, kind) < 0 ||
            (base ? add_part_of_file(area, start, end, INIT_DUMP_BASE, base)
                  : add(area, start, end, REGION_EMPTY)) < 0)
            return -E2BIG;
        done = end;
    }
    return add(area, done, area->end, kind);
}

static bool is_in_every_sandbox(const struct area *area, struct stat *status)
{
    struct statfs mount;
    return strncmp(area->path, OWN_FILES, strlen(OWN_FILES)) != 0 &&
           !strstr(area->path, "/run/redoubt/") && statfs(area->path, &mount) == 0 &&
           (mount.f_flags & ST_RDONLY) && system_stat(AT_FDCWD, area->path, status, 0) == 0 &&
           status->st_ino == area->inode;
}

static int add_file(const struct area *area)
{
    struct stat status;
    if (area->own_size || !is_in_every_sandbox(area, &status))
        return add(area, area->start, area->end,
                   area->own_size || area->protection ? REGION_COPIED_FILE : REGION_EMPTY);
    return add_part_of_file(area, area->start, area->end, area->path, &status);
}

static int add_area(const struct area *area, void *page_map)
{
    enum region_kind kind = REGION_ANONYMOUS;
    if (!strcmp(area->path, "[vsyscall]"))
        return 0;
    struct stat status;
    if (dump_is_system_area(area))
        kind = REGION_SYSTEM;
    else if (area->is_shared && (has_plan || !is_in_every_sandbox(area, &status)))
        kind = strstr(area->path, SYSTEM_STDOUT_SHM) == area->path ? REGION_OUTPUT : REGION_SHARED;
    else if (!strcmp(area->path, "[stack]"))
        kind = REGION_STACK;
    else if (dump_find_base(area))
        return add_touched_pages(area, dump_find_base(area), *(int *)page_map);
    else if (area->inode && !dump_holds_anonymous(area))
        return add_file(area);
    else if (area->is_wiped)
        kind = REGION_WIPED;
    else if (!area->inode && !area->own_size)
        kind = REGION_EMPTY;
    else if (!area->inode && area->own_size < area->end - area->start)
        return add_touched_pages(area, NULL, *(int *)page_map);
    return add(area, area->start, area->end, kind);
}

static uint64_t size_of_tables(void)
{
    return sizeof header + header.region_count * sizeof *regions + header.paths_size;
}

static void assign_offsets(void)
{
    header.end = (size_of_tables() / DUMP_PAGE_SIZE + 1) * DUMP_PAGE_SIZE;
    for (uint32_t kind = REGION_COPIED_FILE; kind < REGION_KIND_END; kind++) {
        header.anonymous_from = header.end;
        FOR_EACH_REGION()
        {
            each->offset = each->kind == kind ? header.end : each->offset;
            header.end += each->kind == kind ? each->size : 0;
        }
    }
}

/* Where Linux takes the heap, the stack and the arguments to be; see proc_pid_stat(5). */
static int note_layout(void)
{
    char text[2048];
    uint64_t fields[52] = {0};
    char *rest = system_read_text("/proc/self/stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    for (size_t i = 3; rest && i < sizeof fields / sizeof *fields; i++)
        fields[i] = (rest = strchr(rest + 1, ' ')) ? strtoull(rest, NULL, 10) : 0;
    int fd = system_open("/proc/self/auxv", O_RDONLY, 0);
    ssize_t size = read(fd, header.vector, sizeof header.vector);
    close(fd);
    header.layout = (struct prctl_mm_map){.start_code = fields[26],
                                          .end_code = fields[27],
                                          .start_stack = fields[28],
                                          .start_data = fields[45],
                                          .end_data = fields[46],
                                          .start_brk = fields[47],
                                          .brk = (uint64_t)system_call(SYS_brk, 0, 0, 0, 0, 0, 0),
                                          .arg_start = fields[48],
                                          .arg_end = fields[49],
                                          .env_start = fields[50],
                                          .env_end = fields[51],
                                          .auxv_size = (uint32_t)size,
                                          .exe_fd = UINT32_MAX};
    return rest && size > 0 && prctl(PR_SET_MM, PR_SET_MM_MAP_SIZE, &(unsigned){0}, 0, 0) == 0
               ? 0
               : -ENOSYS;
}

int dump_plan(bool with_plan, void *stack, void (*resume)(void *scratch, size_t scratch_size))
{
#ifndef __x86_64__
    return -ENOTSUP;
#endif
    has_plan = with_plan;
    dump_identify(&header);
    header.region_count = header.paths_size = 0;
    header.tls = (uint64_t)__builtin_thread_pointer();
    header.stack = (uint64_t)stack;
    header.resume = resume;
    int page_map = system_open("/proc/self/pagemap", O_RDONLY, 0);
    int result = page_map < 0 ? -errno : memory_map_visit(MEMORY_MAP_LONG, add_area, &page_map);
    close(page_map);
    assign_offsets();
    return result < 0 ? result : note_layout();
}

bool dump_has_shared(size_t count)
{
    FOR_EACH_REGION()
    count -= each->kind == REGION_SHARED;
    return count == 0;
}

/* Writing */

/* `ends` are the pipe, and the descriptor that cancels. */
static bool send_bytes(struct pollfd *ends, uint64_t start, uint64_t size)
{
    for (uint64_t end = start + size; start < end;) {
        long count = system_call(SYS_write, ends[0].fd, (long)start, (long)(end - start), 0, 0, 0);
        /* A page beyond the end of its file. */
        if (count < 0 && errno == EFAULT && send_bytes(ends, (uint64_t)zeroes, sizeof zeroes))
            count = sizeof zeroes;
        if (count >= 0)
            start += (uint64_t)count;
        else if (errno != EAGAIN || poll(ends, 2, -1) < 0 || ends[1].revents)
            return false;
    }
    return true;
}

static bool send_region(struct pollfd *ends, const struct region *region)
{
    bool is_closed = !(region->protection & PROT_READ);
    long start = (long)region->start;
    if (is_closed && system_call(SYS_mprotect, start, (long)region->size, PROT_READ, 0, 0, 0) < 0)
        return false;
    bool is_sent = send_bytes(ends, region->start, region->size);
    if (is_closed)
        system_call(SYS_mprotect, start, (long)region->size, region->protection, 0, 0, 0);
    return is_sent;
}

void dump_write(int pipe, int cancel)
{
    struct pollfd ends[] = {{pipe, POLLOUT, 0}, {cancel, POLLIN, 0}};
    bool goes_on =
        send_bytes(ends, (uint64_t)&header, sizeof header) &&
        send_bytes(ends, (uint64_t)regions, header.region_count * sizeof *regions) &&
        send_bytes(ends, (uint64_t)paths, header.paths_size) &&
        send_bytes(ends, (uint64_t)zeroes, DUMP_PAGE_SIZE - size_of_tables() % DUMP_PAGE_SIZE);
    for (uint32_t kind = REGION_COPIED_FILE; kind < REGION_KIND_END; kind++)
        FOR_EACH_REGION()
    goes_on = goes_on && (each->kind != kind || send_region(ends, each));
    if (goes_on)
        send_bytes(ends, (uint64_t)&header.magic, sizeof header.magic);
}
