#include "sandbox/limits/proc_stats.h"

#include "common/os/descendants.h"
#include "common/os/path.h"
#include "sandbox/init/init.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <search.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define COPY_LINE "Name:\t" INIT_FORK_NAME "\n"

/* In /proc/PID/stat, counted from the state. Four times follow each other there. */
enum { STAT_FIRST_TIME = 11, STAT_LAST_TIME = 14 };

static char *read_of(struct proc proc, uint32_t pid, const char *name)
{
    AUTO_FREE char *path = alloc_format("%" PRIu32 "/%s", pid, name);
    return path_read_setting(proc.folder, path);
}

static struct strlist list_processes(struct proc proc)
{
    return proc.ancestor ? descendants_list(proc.ancestor) : path_list(proc.folder, ".");
}

static uint32_t as_pid(const char *name)
{
    return (uint32_t)strtoul(name, NULL, 10);
}

static void add_times(struct proc_stats *self, struct resident *resident, struct proc proc)
{
    AUTO_FREE char *stat = read_of(proc, resident->pid, "stat");
    char *rest = strrchr(stat, ')'); /* the name before it may hold anything */
    if (!rest || !rest[1])
        return;
    rest += 2;
    resident->stopped = *rest == 'T';
    const char *word;
    for (int index = 0; index <= STAT_LAST_TIME && (word = strsep(&rest, " ")); index++)
        if (index >= STAT_FIRST_TIME)
            self->cpu += strtoull(word, NULL, 10) * SECOND / (usec_t)sysconf(_SC_CLK_TCK);
}

/* A process whose first thread has ended shows its memory only in the others. */
static char *read_status(struct proc proc, uint32_t pid)
{
    char *status = read_of(proc, pid, "status");
    if (strstr(status, "\nRssAnon:") || path_find_number(status, "Threads:") < 2)
        return status;
    AUTO_FREE char *tasks = alloc_format("%" PRIu32 "/task", pid);
    AUTO_STRLIST names = path_list(proc.folder, tasks);
    free(status);
    return read_of(proc, names.count ? as_pid(names.items[names.count - 1]) : pid, "status");
}

/* The last of its pids is that of the innermost namespace, where a back end has one of its own. */
static size_t find_rank(const char *status, const struct ordered_forks *forks)
{
    const char *field = strstr(status, "\nNSpid:");
    struct slice rest = slice_of(field ? field + 1 : "");
    struct slice line = SLICE("");
    slice_take_line(&rest, &line);
    const char *tab = memrchr(line.data, '\t', line.size);
    size_t rank = tab ? COUNT_OF(forks->pids) : 0;
    while (rank && forks->pids[rank - 1] != as_pid(tab))
        rank--;
    return rank;
}

static void add_resident(struct proc_stats *self, struct proc proc, uint32_t pid,
                         const struct ordered_forks *forks)
{
    AUTO_FREE char *status = read_status(proc, pid);
    AUTO_FREE char *io = read_of(proc, pid, "io");
    struct resident resident = {
        .pid = pid,
        .has_name_of_copy = forks && !strncmp(status, COPY_LINE, strlen(COPY_LINE)),
        .anonymous =
            KIB * (path_find_number(status, "RssAnon:") + path_find_number(status, "VmSwap:")),
    };
    resident.rank = resident.has_name_of_copy ? find_rank(status, forks) : 0;
    resident.is_copy = resident.rank;
    resident.memory = resident.anonymous + KIB * path_find_number(status, "RssShmem:");
    add_times(self, &resident, proc);
    uint64_t peak = KIB * path_find_number(status, "VmHWM:");
    *(resident.is_copy ? &self->in_forks : &self->memory) += resident.memory;
    self->peak = GREATER(self->peak, GREATER(peak, self->memory));
    self->threads += path_find_number(status, "Threads:");
    self->read += path_find_number(io, "read_bytes:");
    self->written += path_find_number(io, "write_bytes:");
    self->cancelled += path_find_number(io, "cancelled_write_bytes:");
    self->residents = alloc_grow(self->residents, self->count, sizeof resident);
    self->residents[self->count++] = resident;
}

void proc_stats_take(struct proc_stats *self, struct proc proc, const struct ordered_forks *forks)
{
    *self = (struct proc_stats){0};
    AUTO_STRLIST names = list_processes(proc);
    for (size_t i = 0; i < names.count; i++)
        if (as_pid(names.items[i]))
            add_resident(self, proc, as_pid(names.items[i]), forks);
}

bool proc_stats_refine(struct proc_stats *self, struct proc proc, uint64_t in_shm)
{
    uint64_t all = 0;
    uint64_t shared = 0;
    uint64_t only_in_one_copy = 0;
    uint64_t unshared = 0; /* as if those that are no copies shared nothing */
    uint64_t in_no_copy = 0;
    unsigned forks = 0;
    for (size_t i = 0; i < self->count; i++) {
        const struct resident *resident = &self->residents[i];
        AUTO_FREE char *sums = read_of(proc, resident->pid, "smaps_rollup");
        /* A process can close that file to others. It then counts in full, unless it has ended. */
        AUTO_FREE char *status = *sums ? NULL : read_status(proc, resident->pid);
        uint64_t share =
            status
                ? (strstr(status, "\nRssAnon:") ? resident->memory : 0)
                : KIB * (path_find_number(sums, "Pss_Anon:") + path_find_number(sums, "SwapPss:"));
        all += share;
        shared += KIB * path_find_number(sums, "Pss_Shmem:");
        forks += resident->is_copy;
        *(resident->is_copy ? &only_in_one_copy : &in_no_copy) +=
            LESSER(share, KIB * path_find_number(sums, "Private_Dirty:"));
        if (!resident->is_copy)
            unshared += status ? share : resident->anonymous;
    }
    uint64_t own = LESSER(unshared, all - only_in_one_copy);
    self->memory = own + GREATER(shared, in_shm);
    self->in_forks = all - own;
    self->kept_by_forks = all - in_no_copy;
    return forks > 1;
}

struct unnamed {
    void *seen;
    uint64_t on_disk, in_memory;
};

static int by_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

static void add_unnamed(struct unnamed *sum, int fds, const char *number)
{
    struct stat status;
    if (fstatat(fds, number, &status, 0) < 0 || !S_ISREG(status.st_mode) || status.st_nlink)
        return;
    char *key = alloc_format("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    char **found = tsearch(key, &sum->seen, by_text);
    if (!found || *found != key) {
        free(key);
        return;
    }
    char link[sizeof "/memfd:"] = "";
    struct statfs system;
    AUTO_CLOSE int file = openat(fds, number, O_PATH | O_CLOEXEC);
    if (fstatfs(file, &system) < 0 || system.f_type != TMPFS_MAGIC)
        sum->on_disk += (uint64_t)status.st_blocks * S_BLKSIZE;
    else if (readlinkat(fds, number, link, sizeof link - 1) > 0 && !strcmp(link, "/memfd:"))
        sum->in_memory += (uint64_t)status.st_blocks * S_BLKSIZE;
}

void proc_stats_measure_unnamed(struct proc proc, uint64_t *on_disk, uint64_t *in_memory)
{
    struct unnamed sum = {0};
    AUTO_STRLIST names = list_processes(proc);
    for (size_t i = 0; i < names.count; i++) {
        if (!as_pid(names.items[i]))
            continue;
        AUTO_FREE char *path = alloc_format("%s/fd", names.items[i]);
        AUTO_CLOSE int fds = openat(proc.folder, path, O_PATH | O_CLOEXEC);
        AUTO_STRLIST numbers = path_list(fds, ".");
        for (size_t j = 0; j < numbers.count; j++)
            add_unnamed(&sum, fds, numbers.items[j]);
    }
    tdestroy(sum.seen, free);
    *on_disk = sum.on_disk;
    *in_memory = sum.in_memory;
}

void proc_stats_signal(struct proc proc, uint32_t pid, int number)
{
    AUTO_FREE char *name = alloc_format("%" PRIu32, pid);
    AUTO_CLOSE int process = openat(proc.folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    pidfd_send_signal(process, number, NULL, 0);
}

void proc_stats_free(struct proc_stats *self)
{
    alloc_free_at(&self->residents);
    self->count = 0;
}
