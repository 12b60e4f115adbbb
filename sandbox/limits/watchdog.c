#include "sandbox/limits/watchdog.h"

#include "sandbox/limits/host_memory.h"

#include <signal.h>
#include <sys/statvfs.h>

#define BUSY_TICK (10 * MSEC)
#define IDLE_TICK (50 * MSEC)
#define SEARCH_TICK (200 * MSEC)
/* Seconds' worth of a rate that may be saved up. */
#define BURST 0.1
#define INIT_PID 1
/* Bytes a microsecond: the speed of growth that the pace of looking allows for. */
#define TOP_SPEED 8000

static bool has_duty(const struct watchdog *self, enum limit limit)
{
    return self->duties & LIMIT_BIT(limit);
}

uint64_t watchdog_measure_shared(struct watchdog *self)
{
    uint64_t on_disk;
    if (self->looked - self->searched > SEARCH_TICK) {
        proc_stats_measure_unnamed(self->proc, &on_disk, &self->in_memfds);
        self->searched = self->looked;
    }
    struct statvfs shm = {0};
    fstatvfs(self->shm, &shm);
    return (shm.f_blocks - shm.f_bfree) * shm.f_frsize + self->in_memfds;
}

static void kill_least_useful_copy(const struct watchdog *self, const struct proc_stats *stats)
{
    const struct resident *least = NULL;
    for (const struct resident *each = stats->residents; each < stats->residents + stats->count;
         each++)
        if (each->is_copy && each->memory && (!least || each->rank < least->rank))
            least = each;
    if (least)
        proc_stats_signal(self->proc, least->pid, SIGKILL);
}

/* A fork that a request has made for itself costs less than the interpreter. */
static bool goes_before(const struct resident *one, const struct resident *other)
{
    if (one->has_name_of_copy != other->has_name_of_copy && one->memory && other->memory)
        return one->has_name_of_copy;
    return one->memory > other->memory;
}

static void kill_largest(struct watchdog *self, const struct proc_stats *stats)
{
    const struct resident *largest = NULL;
    for (size_t i = 0; i < stats->count; i++) {
        const struct resident *resident = &stats->residents[i];
        if (resident->pid != INIT_PID && !resident->is_copy &&
            (!largest || goes_before(resident, largest)))
            largest = resident;
    }
    if (!largest)
        return;
    self->hits |= LIMIT_BIT(LIMIT_MEMORY);
    self->searched = 0;
    proc_stats_signal(self->proc, largest->pid, SIGKILL);
}

/* Whether the limit is passed however little the processes share. */
static bool has_one_over(const struct proc_stats *stats, uint64_t shared, uint64_t limit)
{
    for (size_t i = 0; i < stats->count; i++)
        if (!stats->residents[i].is_copy && stats->residents[i].anonymous + shared > limit)
            return true;
    return false;
}

/* Returns how much more it can take before there is something to do. */
static uint64_t keep_memory(struct watchdog *self, struct proc_stats *stats)
{
    uint64_t limit =
        self->spec->limits[LIMIT_MEMORY] ? self->spec->limits[LIMIT_MEMORY] : UINT64_MAX / 2;
    uint64_t shared = watchdog_measure_shared(self);
    uint64_t headroom = stats->in_forks ? host_memory_measure() : UINT64_MAX;
    uint64_t own = stats->memory + shared;
    uint64_t counted_twice = stats->in_forks < self->in_forks ? 0 : self->counted_twice;
    uint64_t in_forks = stats->in_forks - counted_twice;
    if (own <= limit && in_forks <= limit && headroom)
        return LESSER(limit - own, headroom);
    if (has_one_over(stats, shared, limit)) {
        kill_largest(self, stats);
        return 0;
    }
    self->in_forks = stats->in_forks;
    bool unsure = proc_stats_refine(stats, self->proc, shared);
    self->counted_twice = self->in_forks - LESSER(stats->kept_by_forks, self->in_forks);
    bool are_too_many = self->in_forks > limit && stats->kept_by_forks > limit;
    if (!headroom || (stats->in_forks > limit && stats->memory + stats->in_forks > 2 * limit) ||
        ((stats->memory > limit || are_too_many) && unsure))
        kill_least_useful_copy(self, stats);
    else if (stats->memory > limit)
        kill_largest(self, stats);
    return 0;
}

/* Returns whether it is in debt. A total falls when a process ends and nobody waits for it. */
static bool charge(struct account *account, uint64_t total, double rate, usec_t elapsed)
{
    double used = total > account->total ? (double)(total - account->total) : 0;
    account->total = total;
    account->debt = GREATER(account->debt + used / rate - (double)elapsed / SECOND, -BURST);
    return account->debt > 0;
}

static void pause_all(struct watchdog *self, const struct proc_stats *stats)
{
    for (size_t i = 0; i < stats->count; i++) {
        const struct resident *resident = &stats->residents[i];
        if (resident->pid == INIT_PID || resident->stopped)
            continue;
        proc_stats_signal(self->proc, resident->pid, SIGSTOP);
        size_t known = 0;
        while (known < self->paused_count && self->paused[known] != resident->pid)
            known++;
        if (known == self->paused_count) {
            self->paused = alloc_grow(self->paused, self->paused_count, sizeof *self->paused);
            self->paused[self->paused_count++] = resident->pid;
        }
    }
}

static void resume_all(struct watchdog *self)
{
    for (size_t i = 0; i < self->paused_count; i++)
        proc_stats_signal(self->proc, self->paused[i], SIGCONT);
    watchdog_free(self);
}

usec_t watchdog_look(void *watchdog)
{
    struct watchdog *self = watchdog;
    const uint64_t *limits = self->spec->limits;
    AUTO_PROC_STATS stats;
    proc_stats_take(&stats, self->proc, &self->forks);
    usec_t now = units_now();
    usec_t elapsed = now - self->looked;
    bool busy = stats.cpu != self->cpu.total || stats.read + stats.written != self->io.total;
    self->looked = now;
    self->peak = GREATER(self->peak, stats.peak);
    uint64_t room =
        has_duty(self, LIMIT_MEMORY) || self->spec->forks ? keep_memory(self, &stats) : 0;
    if (has_duty(self, LIMIT_PIDS) && stats.threads >= limits[LIMIT_PIDS])
        self->hits |= LIMIT_BIT(LIMIT_PIDS);
    bool ahead = has_duty(self, LIMIT_CPUS) &&
                 charge(&self->cpu, stats.cpu, (double)limits[LIMIT_CPUS] * SECOND / 1000, elapsed);
    ahead |= has_duty(self, LIMIT_IO) &&
             charge(&self->io, stats.read + stats.written, (double)limits[LIMIT_IO], elapsed);
    self->cpu.total = stats.cpu;
    self->io.total = stats.read + stats.written;
    if (ahead)
        pause_all(self, &stats);
    else
        resume_all(self);
    if (!self->duties)
        return LESSER(GREATER(room / TOP_SPEED, busy ? BUSY_TICK : IDLE_TICK), SECOND);
    return busy || ahead ? BUSY_TICK : IDLE_TICK;
}

void watchdog_free(struct watchdog *self)
{
    alloc_free_at(&self->paused);
    self->paused_count = 0;
}
