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
    struct patrol *watchdog_patrol, *disk_patrol;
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
        error_advise(error, remedy_for_cgroups());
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

int limits_attach(struct limits *limits, pid_t pid, struct rights *doors, struct error *error)
{
    return cgroups_attach(limits->cgroups, pid, doors, error);
}

int limits_watch(struct limits *limits, int init, int proc, int shm, struct error *error)
{
    limits->watchdog.proc = limits->disk.proc = proc;
    limits->watchdog.shm = shm;
    limits->disk.init = init;
    if (((limits->watchdog.duties || limits->watchdog.spec->copies) &&
         !(limits->watchdog_patrol = patrol_start(watchdog_look, &limits->watchdog))) ||
        !(limits->disk_patrol = patrol_start(disk_look, &limits->disk)))
        return error_errno(error, "cannot start a thread to watch the limits");
    return 0;
}

void limits_hold(struct limits *limits, bool held)
{
    patrol_hold(limits->watchdog_patrol, held);
    patrol_hold(limits->disk_patrol, held);
}

void limits_exempt(struct limits *limits, struct slice pids)
{
    struct ordered_copies copies = {0};
    for (size_t i = 0; limits->watchdog.spec->copies && i < COUNT_OF(copies.pids); i++)
        slice_take_u32(&pids, &copies.pids[i]);
    limits_hold(limits, true);
    limits->watchdog.copies = copies;
    limits_hold(limits, false);
}

void limits_doze(struct limits *limits, bool dozes)
{
    AUTO_CENSUS struct census census = {0};
    if (dozes)
        census_take(&census, limits->watchdog.proc, NULL);
    limits_hold(limits, true);
    bool still = dozes && census_is_still(&census) && !limits->watchdog.paused_count;
    limits_hold(limits, false);
    patrol_rest(limits->watchdog_patrol, still);
    patrol_rest(limits->disk_patrol, still);
}

static void add_usage(struct limits *self, usec_t cpu, uint64_t peak, struct outcome *outcome)
{
    outcome->cpu += GREATER(cpu, self->cpu) - self->cpu;
    self->cpu = GREATER(cpu, self->cpu);
    self->watchdog.peak = GREATER(self->watchdog.peak, peak);
    outcome->peak_memory = self->watchdog.peak;
    outcome->hits |= cgroups_take_hits(self->cgroups) | self->watchdog.hits | self->disk.hits;
    outcome->pids_uncounted = limits_need_process_rlimit(self);
    outcome->stopped |= self->disk.stopped;
    outcome->writes_stopped |= self->disk.ceiling != 0;
    self->watchdog.hits = self->disk.hits = self->disk.stopped = 0;
}

/*
 * For the copies that there are and for the next two, a checkpoint and a scribe. It never shrinks,
 * since on v2 that would kill the interpreter while a dead copy's pages are still being freed.
 */
static void make_room_for_copies(struct limits *self, const struct census *census)
{
    const struct spec *spec = self->watchdog.spec;
    uint64_t limit = spec->limits[LIMIT_MEMORY];
    uint64_t wanted = census->in_copies + 2 * census->memory;
    if (!spec->copies || LESSER(wanted, limit) <= self->allowance)
        return;
    self->allowance = LESSER(wanted + wanted / 8, limit);
    cgroups_set_memory(self->cgroups, limit + self->allowance);
}

void limits_glance(struct limits *limits, struct outcome *outcome)
{
    limits_hold(limits, true);
    disk_look(&limits->disk);
    add_usage(limits, 0, 0, outcome);
    limits_hold(limits, false);
}

void limits_report(struct limits *limits, struct outcome *outcome)
{
    if (!limits->disk_patrol)
        return;
    AUTO_CENSUS struct census census;
    census_take(&census, limits->watchdog.proc, &limits->watchdog.copies);
    make_room_for_copies(limits, &census);
    limits_hold(limits, true);
    disk_look(&limits->disk);
    if (limits_need_process_rlimit(limits) &&
        census.threads >= limits->disk.spec->limits[LIMIT_PIDS])
        outcome->hits |= LIMIT_BIT(LIMIT_PIDS);
    add_usage(limits, census.cpu, census.peak, outcome);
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

void limits_conclude(struct limits *limits, const struct rusage *usage, struct outcome *outcome)
{
    limits_hold(limits, true);
    if (limits->disk_patrol && limits->disk.spec->once)
        disk_count(&limits->disk);
    add_usage(limits, as_time(usage->ru_utime) + as_time(usage->ru_stime),
              (uint64_t)usage->ru_maxrss * KIB, outcome);
    limits_hold(limits, false);
}

void limits_free(struct limits *limits)
{
    if (!limits)
        return;
    patrol_stop(limits->watchdog_patrol);
    patrol_stop(limits->disk_patrol);
    watchdog_free(&limits->watchdog);
    disk_free(&limits->disk);
    cgroups_remove(limits->cgroups);
    free(limits);
}
