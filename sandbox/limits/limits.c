#include "sandbox/limits/limits.h"

#include "sandbox/limits/cgroup.h"
#include "sandbox/limits/disk.h"
#include "sandbox/limits/poller.h"
#include "sandbox/limits/proc_stats.h"
#include "sandbox/limits/watchdog.h"
#include "sandbox/policy/hints.h"

#include <stdlib.h>

static const struct {
    enum limit limit;
    const char *how;
} FALLBACKS[] = {
    {LIMIT_MEMORY, "--memory (by a watchdog)"},
    {LIMIT_PIDS, "--pids (an rlimit)"},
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
    self->watchdog = (struct watchdog){
        .spec = spec, .duties = spec->limits[LIMIT_IO] ? LIMIT_BIT(LIMIT_IO) : 0, .proc = -1};
    self->disk.spec = spec;
    AUTO_BUFFER struct buffer weaker = {0};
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

bool limits_need_process_rlimit(const struct limits *limits)
{
    return limits->watchdog.duties & LIMIT_BIT(LIMIT_PIDS);
}

int limits_attach(struct limits *limits, pid_t pid, struct fd_passing *doors, struct error *error)
{
    return cgroups_attach(limits->cgroups, pid, doors, error);
}

int limits_watch(struct limits *limits, int init, int proc, int shm, struct error *error)
{
    limits->watchdog.proc = limits->disk.proc = proc;
    limits->watchdog.shm = shm;
    limits->disk.init = init;
    if (((limits->watchdog.duties || limits->watchdog.spec->forks) &&
         !(limits->watchdog_poller = poller_start(watchdog_look, &limits->watchdog))) ||
        !(limits->disk_poller = poller_start(disk_look, &limits->disk)))
        return error_errno(error, "cannot start a thread to watch the limits");
    return 0;
}

void limits_hold(struct limits *limits, bool held)
{
    poller_hold(limits->watchdog_poller, held);
    poller_hold(limits->disk_poller, held);
}

void limits_exempt(struct limits *limits, struct slice pids)
{
    struct ordered_forks forks = {0};
    for (size_t i = 0; limits->watchdog.spec->forks && i < COUNT_OF(forks.pids); i++)
        slice_take_u32(&pids, &forks.pids[i]);
    limits_hold(limits, true);
    limits->watchdog.forks = forks;
    limits_hold(limits, false);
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

void limits_glance(struct limits *limits, struct status_report *status)
{
    limits_hold(limits, true);
    disk_look(&limits->disk);
    add_usage(limits, 0, 0, status);
    limits_hold(limits, false);
}

void limits_report(struct limits *limits, struct status_report *status)
{
    if (!limits->disk_poller)
        return;
    AUTO_PROC_STATS struct proc_stats stats;
    proc_stats_take(&stats, limits->watchdog.proc, &limits->watchdog.forks);
    make_room_for_forks(limits, &stats);
    limits_hold(limits, true);
    disk_look(&limits->disk);
    if (limits_need_process_rlimit(limits) &&
        stats.threads >= limits->disk.spec->limits[LIMIT_PIDS])
        status->hits |= LIMIT_BIT(LIMIT_PIDS);
    add_usage(limits, stats.cpu, stats.peak, status);
    limits_hold(limits, false);
}

bool limits_is_clogged(struct limits *limits)
{
    limits_hold(limits, true);
    uint64_t shared = GREATER(watchdog_measure_shared(&limits->watchdog),
                              cgroups_measure_shared(limits->cgroups));
    limits_hold(limits, false);
    return shared > limits->watchdog.spec->limits[LIMIT_MEMORY] / 4;
}

static usec_t as_time(struct timeval time)
{
    return (usec_t)time.tv_sec * SECOND + (usec_t)time.tv_usec;
}

void limits_conclude(struct limits *limits, const struct rusage *usage,
                     struct status_report *status)
{
    limits_hold(limits, true);
    if (limits->disk_poller && limits->disk.spec->once)
        disk_count(&limits->disk);
    add_usage(limits, as_time(usage->ru_utime) + as_time(usage->ru_stime),
              (uint64_t)usage->ru_maxrss * KIB, status);
    limits_hold(limits, false);
}

void limits_free(struct limits *limits)
{
    if (!limits)
        return;
    poller_stop(limits->watchdog_poller);
    poller_stop(limits->disk_poller);
    watchdog_free(&limits->watchdog);
    disk_free(&limits->disk);
    cgroups_remove(limits->cgroups);
    free(limits);
}
