#include "sandbox/limits/limits.h"

#include "sandbox/control/hints.h"
#include "sandbox/limits/cgroup.h"
#include "sandbox/limits/disk.h"
#include "sandbox/limits/poller.h"
#include "sandbox/limits/proc_stats.h"
#include "sandbox/limits/watchdog.h"

static const struct {
    enum limit limit;
    const char *how;
} FALLBACKS[] = {
    {LIMIT_MEMORY, "--memory (by a watchdog)"},
    {LIMIT_PIDS, "--pids (a count)"},
    {LIMIT_CPUS, "--cpus (pausing)"},
};

struct limits {
    struct cgroups *cgroups;
    struct watchdog watchdog;
    struct disk disk;
    struct poller *watchdog_poller, *disk_poller;
    usec_t cpu;         /* reported so far */
    uint64_t allowance; /* what the cgroup has beyond the memory limit, for copies */
};

struct limits *limits_new(const struct spec *spec, struct buffer *warning, struct error *error)
{
    struct limits *self = alloc_zeroed(sizeof *self);
    self->cgroups = cgroups_create(spec, error);
    self->watchdog = (struct watchdog){.spec = spec,
                                       .duties = spec->limits[LIMIT_IO] ? LIMIT_BIT(LIMIT_IO) : 0,
                                       .proc.folder = -1};
    self->disk.spec = spec;
    AUTO_BUFFER weaker = {0};
    for (size_t i = 0; i < COUNT_OF(FALLBACKS); i++) {
        unsigned bit = LIMIT_BIT(FALLBACKS[i].limit);
        if (!spec->limits[FALLBACKS[i].limit] || (cgroups_held(self->cgroups) & bit))
            continue;
        self->watchdog.duties |= bit;
        buffer_printf(&weaker, "%s%s", buffer_size(&weaker) ? ", " : "", FALLBACKS[i].how);
    }
    if (buffer_size(&weaker) && spec->limits_mode == LIMITS_CGROUP) {
        error_wrap(error, "--limits cgroup");
        error_advise(error, hints_for_cgroups());
        limits_free(self);
        return NULL;
    }
    if (buffer_size(&weaker))
        buffer_printf(warning, "weaker without a cgroup: %s", buffer_string(&weaker));
    return self;
}

bool limits_need_process_rlimit(const struct limits *self)
{
    return self->watchdog.duties & LIMIT_BIT(LIMIT_PIDS);
}

int limits_attach(struct limits *self, pid_t pid, struct fd_passing *entries, struct error *error)
{
    return cgroups_attach(self->cgroups, pid, entries, error);
}

int limits_watch(struct limits *self, int init, struct proc proc, int shm, struct error *error)
{
    self->watchdog.proc = self->disk.proc = proc;
    self->watchdog.shm = shm;
    self->disk.init = init;
    if (((self->watchdog.duties || self->watchdog.spec->forks) &&
         !(self->watchdog_poller = poller_start(watchdog_look, &self->watchdog))) ||
        !(self->disk_poller = poller_start(disk_look, &self->disk)))
        return error_errno(error, "cannot start a thread to watch the limits");
    return 0;
}

void limits_hold(struct limits *self, bool held)
{
    poller_hold(self->watchdog_poller, held);
    poller_hold(self->disk_poller, held);
}

void limits_exempt(struct limits *self, struct slice pids)
{
    struct ordered_forks forks = {0};
    for (size_t i = 0; self->watchdog.spec->forks && i < COUNT_OF(forks.pids); i++)
        slice_take_u32(&pids, &forks.pids[i]);
    limits_hold(self, true);
    self->watchdog.forks = forks;
    self->watchdog.counted_twice = 0;
    limits_hold(self, false);
}

static void add_usage(struct limits *self, usec_t cpu, uint64_t peak, struct status_report *status)
{
    status->cpu += GREATER(cpu, self->cpu) - self->cpu;
    self->cpu = GREATER(cpu, self->cpu);
    self->watchdog.peak = GREATER(self->watchdog.peak, peak);
    status->peak_memory = self->watchdog.peak;
    status->hits |= cgroups_take_hits(self->cgroups) | self->watchdog.hits | self->disk.hits;
    status->pids_uncounted = limits_need_process_rlimit(self);
    status->stopped |= self->disk.stopped;
    status->writes_stopped |= self->disk.ceiling != 0;
    self->watchdog.hits = self->disk.hits = self->disk.stopped = 0;
}

/*
 * For the copies that there are and for the next two, a checkpoint and a background saver. It never
 * shrinks, since on v2 that would kill the interpreter while a dead copy's pages are still being
 * freed.
 */
static void make_room_for_forks(struct limits *self, const struct proc_stats *stats)
{
    const struct spec *spec = self->watchdog.spec;
    uint64_t limit = spec->limits[LIMIT_MEMORY];
    uint64_t wanted = stats->in_forks + 2 * stats->memory;
    if (!spec->forks || LESSER(wanted, limit) <= self->allowance)
        return;
    self->allowance = LESSER(wanted + wanted / 8, limit);
    cgroups_set_memory(self->cgroups, limit + self->allowance);
}

void limits_glance(struct limits *self, struct status_report *status)
{
    limits_hold(self, true);
    disk_look(&self->disk);
    add_usage(self, 0, 0, status);
    limits_hold(self, false);
}

void limits_report(struct limits *self, struct status_report *status)
{
    if (!self->disk_poller)
        return;
    AUTO_PROC_STATS stats;
    proc_stats_take(&stats, self->watchdog.proc, &self->watchdog.forks);
    make_room_for_forks(self, &stats);
    limits_hold(self, true);
    disk_look(&self->disk);
    if (limits_need_process_rlimit(self) && stats.threads >= self->disk.spec->limits[LIMIT_PIDS])
        status->hits |= LIMIT_BIT(LIMIT_PIDS);
    add_usage(self, stats.cpu, stats.peak, status);
    limits_hold(self, false);
}

bool limits_is_clogged(struct limits *self)
{
    limits_hold(self, true);
    uint64_t shared =
        GREATER(watchdog_measure_shared(&self->watchdog), cgroups_measure_shared(self->cgroups));
    limits_hold(self, false);
    return shared > self->watchdog.spec->limits[LIMIT_MEMORY] / 4;
}

static usec_t as_time(struct timeval time)
{
    return (usec_t)time.tv_sec * SECOND + (usec_t)time.tv_usec;
}

void limits_conclude(struct limits *self, const struct rusage *usage, struct status_report *status)
{
    limits_hold(self, true);
    if (self->disk_poller && self->disk.spec->once)
        disk_count(&self->disk);
    add_usage(self, as_time(usage->ru_utime) + as_time(usage->ru_stime),
              (uint64_t)usage->ru_maxrss * KIB, status);
    limits_hold(self, false);
}

void limits_free(struct limits *self)
{
    if (!self)
        return;
    poller_stop(self->watchdog_poller);
    poller_stop(self->disk_poller);
    watchdog_free(&self->watchdog);
    disk_free(&self->disk);
    cgroups_remove(self->cgroups);
    free(self);
}
