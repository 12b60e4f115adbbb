#include "kernel/recovery/checkpoints.h"

#include "common/json/jsontext.h"
#include "kernel/planning/undo_plan.h"
#include "kernel/worker/request.h"
#include "sandbox/policy/backend.h"

/* Copies count against --pids. Below this, cells would miss them. */
#define LEAST_PIDS 32
/* Snapshots get this share of it. */
#define PIDS_SHARE 4
/* Forks that are only for speed or certainty take one part in this many of the cells' time. */
#define SHARE 100
/* So many may come ahead of that share. */
#define BURST 1
/* More for widgets, which a restored worker would have to make anew, away from the page. */
#define WIDGET_BURST 8
/* What a restored worker may have to run again: usually, and where forks have been dear. */
#define CATCH_UP (3 * REQUEST_SLOW)
#define MAX_CATCH_UP (6 * SECOND)
/* In bytes a microsecond. */
#define LEAST_FORK_SPEED 250
#define MAX_BLOCKER_SIZE 200
/* The open files that one checkpoint copies: at most this much, and this share of --disk. */
#define FILE_ROOM (1024 * MIB)
#define DISK_SHARE 8
/* Without checkpoints, background savers count against --memory. They get this share of it. */
#define SAVER_SHARE 8
/* Threads and tasks may have done this much work that a take-over repeats. */
#define BACKGROUND_LAG (20 * MSEC)

bool checkpoints_can_fork(const struct checkpoints *self)
{
    uint64_t pids = self->policy->limits[LIMIT_PIDS];
    return (self->policy->backends[self->policy->backend]->traits & BACKEND_FORKS) &&
           !self->policy->gpu && (!pids || pids >= LEAST_PIDS);
}

static bool checkpoints_are_on(const struct checkpoints *self)
{
    return self->policy->checkpoints && checkpoints_can_fork(self);
}

/* The lists */

static void remove_at(struct fork_list *list, size_t index)
{
    list->count--;
    memmove(&list->items[index], &list->items[index + 1],
            (list->count - index) * sizeof *list->items);
}

static const struct fork *find_pid(const struct fork_list *list, uint32_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].pid == pid)
            return &list->items[i];
    return NULL;
}

static void drop_if_unlisted(struct checkpoints *self, uint32_t pid)
{
    if (!find_pid(&self->kept, pid) && !find_pid(&self->for_redo, pid) &&
        !find_pid(&self->savers, pid) &&
        snapshot_forks_find_pid(&self->snapshots, pid) == self->snapshots.count)
        process_send(self->process, FRAME_DROP, pid);
}

static void drop_at(struct checkpoints *self, struct fork_list *list, size_t index)
{
    uint32_t pid = list->items[index].pid;
    remove_at(list, index);
    drop_if_unlisted(self, pid);
}

static void drop_snapshot_at(struct checkpoints *self, size_t index)
{
    uint32_t pid = self->snapshots.items[index].fork.pid;
    snapshot_forks_remove(&self->snapshots, index);
    drop_if_unlisted(self, pid);
}

/* The launcher ends them if memory runs short. */
static void prune_snapshots(struct checkpoints *self)
{
    for (size_t i = self->snapshots.count; i-- > 0;)
        if (!indexes_contain(&self->process->forks, self->snapshots.items[i].fork.pid))
            snapshot_forks_remove(&self->snapshots, i);
}

/* Forgets those that have ended. Returns the size of the rest. */
static uint64_t prune(const struct checkpoints *self, struct fork_list *list)
{
    uint64_t size = 0;
    for (size_t i = list->count; i-- > 0;) {
        if (indexes_contain(&self->process->forks, list->items[i].pid))
            size += list->items[i].size;
        else
            remove_at(list, i);
    }
    return size;
}

static void forget_snapshots(struct checkpoints *self)
{
    while (self->snapshots.count)
        snapshot_forks_remove(&self->snapshots, 0);
}

/* Together, copies may come to hold as much as the limit again. */
static bool fits(const struct checkpoints *self, uint64_t size)
{
    uint64_t limit = self->policy->limits[LIMIT_MEMORY];
    return !limit || size <= limit;
}

/* An undo goes back to before a change, so one that has none after it is the first to go. */
static size_t find_least_useful(const struct checkpoints *self)
{
    for (size_t i = 0; i + 1 < self->kept.count; i++) {
        bool precedes_change = false;
        for (uint32_t j = self->kept.items[i].since; j < self->kept.items[i + 1].since; j++)
            precedes_change |= !self->history->executions[j].undone &&
                               undo_plan_is_change(self->history, &self->history->executions[j]);
        if (!precedes_change)
            return i;
    }
    return 0;
}

static void keep_within_bounds(struct checkpoints *self)
{
    uint64_t savers = prune(self, &self->savers);
    for (;;) {
        bool fit = fits(self, prune(self, &self->kept) + prune(self, &self->for_redo) + savers);
        if (!fit && self->for_redo.count)
            drop_at(self, &self->for_redo, 0);
        else if (self->kept.count > (fit ? CHECKPOINTS_KEPT : 1))
            drop_at(self, &self->kept, find_least_useful(self));
        else
            return;
    }
}

void checkpoints_drop_from(struct checkpoints *self, uint32_t since)
{
    while (self->kept.count && self->kept.items[self->kept.count - 1].since >= since)
        drop_at(self, &self->kept, self->kept.count - 1);
    if (self->request == FORK_REQUESTED && self->requested.since >= since)
        self->request = FORK_VOID;
}

/* When to fork */

static usec_t now(const struct checkpoints *self)
{
    return self->process->clock->now(self->process->clock);
}

static usec_t cost_of_fork(const struct checkpoints *self)
{
    /* The first write to each page afterwards costs about as much again. */
    return 2 * self->fork_time;
}

/* Whether it has left a name that could not be checked after a replay. */
static bool is_uncheckable(const struct history *history, const struct execution *execution)
{
    FOR_RANGE (i, execution->versions)
        if (history->keys[history->versions[i].key].kind == KEY_NAME &&
            slice_equals(history->versions[i].data, EFFECT_UNKNOWN))
            return true;
    return false;
}

static bool bars_catching_up(const struct execution *execution)
{
    return execution->is_volatile || (execution->event.flags & EVENT_INTERRUPTED);
}

/*
 * A cell that writes all over a large array has Linux copy it, and so is slow only for the fork.
 * Taking that for work would lead to a fork after each such cell.
 */
static usec_t time_of_copying(const struct checkpoints *self, const struct completion *completion)
{
    bool has_grown = completion->memory > self->memory + self->memory / 8;
    if (has_grown || !self->kept.count || completion->system_time < self->system_time)
        return 0;
    return LESSER(completion->system_time - self->system_time, self->memory / LEAST_FORK_SPEED);
}

static enum urgency judge(struct checkpoints *self, struct execution *execution, usec_t copying)
{
    usec_t cost = cost_of_fork(self);
    usec_t work = execution->event.duration - LESSER(copying, execution->event.duration);
    self->uncovered += work;
    self->debt += execution->event.duration - work;
    self->debt -= LESSER(self->debt, work / SHARE);
    if (execution->event.kind == EVENT_CALLBACK)
        return URGENCY_BEFORE_CELL;
    execution->is_volatile |=
        work >= REQUEST_SLOW || self->uncovered >= LESSER(CATCH_UP + 3 * self->debt, MAX_CATCH_UP);
    if (self->traffic != self->covered_traffic && self->debt <= WIDGET_BURST * cost)
        return URGENCY_NOW;
    bool worth_it = self->uncovered >= cost || is_uncheckable(self->history, execution);
    return bars_catching_up(execution) || (worth_it && self->debt <= BURST * cost)
               ? URGENCY_NOW
               : URGENCY_WHEN_IDLE;
}

void checkpoints_note(struct checkpoints *self, const struct completion *completion,
                      struct execution *execution)
{
    enum urgency urgency =
        execution ? judge(self, execution, time_of_copying(self, completion)) : URGENCY_NONE;
    self->memory = completion->memory;
    self->system_time = completion->system_time;
    self->unsaved = completion->unsaved;
    self->unhashed = completion->unhashed;
    self->has_background = completion->background;
    /* An idle fork would push out one that an undo could use. */
    if (urgency == URGENCY_WHEN_IDLE && execution->versions.first == execution->versions.end)
        urgency = URGENCY_NONE;
    /* No restored worker can repeat what a comm's message did. But a slider sends many a second. */
    if (self->called_back)
        urgency = GREATER(urgency, URGENCY_BEFORE_CELL);
    if (checkpoints_are_on(self))
        self->urgency = GREATER(self->urgency, urgency);
}

void checkpoints_note_restored(struct checkpoints *self)
{
    checkpoints_drop_from(self, 0);
    checkpoints_drop_aside(self);
    self->urgency = checkpoints_are_on(self) ? URGENCY_NOW : URGENCY_NONE;
}

static void set_blocker(struct checkpoints *self, struct slice text)
{
    buffer_clear(&self->blocker);
    buffer_append_masked(&self->blocker, slice_head(text, MAX_BLOCKER_SIZE));
}

static void send_request(struct checkpoints *self, const struct request_options *options)
{
    AUTO_BUFFER effects = {0};
    if (self->policy->files == FILES_RW)
        effect_append(&effects, (struct effect){EFFECT_REAL, 0, SLICE("folder"), SLICE(".")});
    for (char **mount = self->policy->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        effect_append(&effects, (struct effect){EFFECT_REAL, 0, SLICE("mount"),
                                                slice_of(mount[MOUNT_TARGET])});
    process_request(self->process, PROCESS_OWN_REQUEST,
                    &(struct worker_request){"fork", *options, .effects = buffer_slice(&effects)});
}

static uint64_t room_for_files(const struct checkpoints *self)
{
    uint64_t disk = self->policy->limits[LIMIT_DISK];
    return disk ? LESSER(disk / DISK_SHARE, FILE_ROOM) : FILE_ROOM;
}

void checkpoints_request_dump(struct checkpoints *self)
{
    if (!checkpoints_can_fork(self) || !backend_has_dumps(self->policy))
        return;
    send_request(self, &(struct request_options){
                           .dump = true, .holds = true, .file_room = room_for_files(self)});
    self->request = FORK_DUMPING;
}

bool checkpoints_fork(struct checkpoints *self, enum urgency least)
{
    bool is_behind = least == URGENCY_BEFORE_CELL && self->has_background &&
                     checkpoints_are_on(self) &&
                     now(self) - self->requested_at > BACKGROUND_LAG + self->fork_time;
    bool due = self->urgency >= least || is_behind;
    bool saves = self->unsaved || (self->unhashed && least == URGENCY_WHEN_IDLE);
    if (self->request != FORK_NONE || (!due && !saves))
        return false;
    uint64_t headroom = self->process->ops->measure_headroom();
    uint64_t savers = prune(self, &self->savers);
    struct request_options options = {
        .checkpoint = due && self->memory <= headroom,
        .holds = self->holds,
        .file_room = room_for_files(self),
        .saver = saves && self->savers.count < CHECKPOINTS_MAX_SAVERS && self->memory <= headroom &&
                 fits(self, self->policy->checkpoints ? savers + 2 * self->memory
                                                      : SAVER_SHARE * (savers + self->memory)),
    };
    if (due) {
        set_blocker(self,
                    options.checkpoint ? SLICE("") : SLICE("the machine has no room for one"));
        self->urgency = URGENCY_NONE;
        self->uncovered = 0;
        self->debt = least == URGENCY_WHEN_IDLE ? 0 : self->debt + cost_of_fork(self);
        self->covered_traffic = self->traffic;
        self->called_back = false;
    }
    send_request(self, &options);
    self->requested =
        (struct fork){0, self->history->count, self->history->count, self->memory, self->traffic};
    self->requested_at = now(self);
    self->requested_when_idle = least == URGENCY_WHEN_IDLE;
    self->request = FORK_REQUESTED;
    self->unsaved = false;
    self->unhashed &= !saves;
    return true;
}

bool checkpoints_are_busy(struct checkpoints *self)
{
    prune(self, &self->savers);
    return self->request != FORK_NONE || self->savers.count;
}

bool checkpoints_await_idle(const struct checkpoints *self)
{
    return self->urgency != URGENCY_NONE || self->unhashed;
}

static void add_fork(struct checkpoints *self, struct fork_list *list, struct slice pid)
{
    struct fork fork = self->requested;
    fork.pid = (uint32_t)jsontext_count(pid, 0);
    if (fork.pid && list->count < COUNT_OF(list->items))
        list->items[list->count++] = fork;
}

static void append_pids(const struct fork_list *list, struct buffer *pids)
{
    for (size_t i = 0; i < list->count; i++)
        buffer_append_u32(pids, list->items[i].pid);
}

/* In the order in which they are to go if memory runs short. */
static void exempt_forks(const struct checkpoints *self)
{
    AUTO_BUFFER pids = {0};
    append_pids(&self->for_redo, &pids);
    append_pids(&self->kept, &pids);
    for (size_t i = 0; i < self->snapshots.count; i++)
        buffer_append_u32(&pids, self->snapshots.items[i].fork.pid);
    append_pids(&self->savers, &pids);
    if (self->kept.count)
        buffer_append_u32(&pids, self->kept.items[self->kept.count - 1].pid);
    self->process->ops->exempt(self->process->sandbox, buffer_slice(&pids));
}

bool checkpoints_take_answer(struct checkpoints *self, const struct worker_message *message)
{
    if (self->request == FORK_NONE || message->type != FRAME_DONE ||
        message->request != PROCESS_OWN_REQUEST)
        return false;
    struct slice reply = message->completion.reply;
    struct slice blocker = jsontext_unquoted(jsontext_member(reply, "blocker"));
    size_t before = self->kept.count;
    if (self->request == FORK_DUMPING) {
        if (blocker.size)
            log_line("forks start from saved values, since %.*s",
                     SLICE_ARGS(slice_head(blocker, MAX_BLOCKER_SIZE)));
        self->request = FORK_NONE;
        return true;
    }
    add_fork(self, &self->savers, jsontext_member(reply, "saver"));
    add_fork(self, &self->kept, jsontext_member(reply, "checkpoint"));
    if (blocker.size)
        set_blocker(self, blocker);
    /* A thread may have been about to end. */
    if (blocker.size && !self->requested_when_idle)
        self->urgency = GREATER(self->urgency, URGENCY_WHEN_IDLE);
    if (self->kept.count > before)
        self->fork_time = LESSER(now(self) - self->requested_at, REQUEST_SLOW);
    if (self->kept.count > before && self->holds)
        self->held_pid = self->kept.items[before].pid;
    self->holds = false;
    if (self->kept.count > before && self->request == FORK_VOID)
        drop_at(self, &self->kept, before);
    self->request = FORK_NONE;
    keep_within_bounds(self);
    exempt_forks(self);
    return true;
}

/* Taking over */

/* Returns UINT64_MAX if it is not to be done. */
static usec_t time_to_catch_up(const struct history *history, uint32_t since)
{
    usec_t time = 0;
    for (uint32_t i = since; i < history->count; i++) {
        const struct execution *execution = &history->executions[i];
        if (execution->undone || !history_ran_code(execution))
            continue;
        time += execution->event.duration;
        if (bars_catching_up(execution))
            return UINT64_MAX;
    }
    return time;
}

const struct fork *checkpoints_find(struct checkpoints *self)
{
    struct fork_list *kept = &self->kept;
    prune(self, kept);
    const struct fork *newest = kept->count ? &kept->items[kept->count - 1] : NULL;
    return newest && time_to_catch_up(self->history, newest->since) != UINT64_MAX ? newest : NULL;
}

uint32_t checkpoints_choose(struct checkpoints *self)
{
    const struct fork *found = checkpoints_find(self);
    self->chosen = found ? *found : (struct fork){0};
    if (!found) {
        self->kept.count = self->for_redo.count = 0;
        forget_snapshots(self);
    }
    const struct indexes *alive = &self->process->forks;
    for (size_t i = 0; i < alive->count; i++)
        drop_if_unlisted(self, alive->items[i]);
    return self->chosen.pid;
}

uint32_t checkpoints_set_aside(struct checkpoints *self, uint32_t execution)
{
    const struct fork *found = checkpoints_find(self);
    struct fork_list *aside = &self->for_redo;
    if (!found || found->since <= execution)
        return 0;
    if (aside->count == CHECKPOINTS_FOR_REDO)
        drop_at(self, aside, 0);
    aside->items[aside->count++] = *found;
    self->kept.count--;
    return found->pid;
}

const struct fork *checkpoints_find_aside(struct checkpoints *self, uint32_t pid)
{
    prune(self, &self->for_redo);
    return find_pid(&self->for_redo, pid);
}

void checkpoints_bring_back(struct checkpoints *self, const struct fork *fork, uint32_t since)
{
    struct fork_list *kept = &self->kept;
    kept->items[kept->count] = *fork;
    kept->items[kept->count++].since = since;
    remove_at(&self->for_redo, (size_t)(fork - self->for_redo.items));
    keep_within_bounds(self);
}

void checkpoints_drop_aside(struct checkpoints *self)
{
    while (self->for_redo.count)
        drop_at(self, &self->for_redo, 0);
}

void checkpoints_fork_for_snapshot(struct checkpoints *self)
{
    self->held_pid = 0;
    if (!checkpoints_are_on(self))
        return;
    self->holds = true;
    self->urgency = URGENCY_NOW;
    checkpoints_fork(self, URGENCY_NOW);
}

void checkpoints_keep_for_snapshot(struct checkpoints *self, uint32_t note)
{
    uint64_t pids = self->policy->limits[LIMIT_PIDS];
    const struct fork *fork = find_pid(&self->kept, self->held_pid);
    self->held_pid = 0;
    if (!fork)
        return;
    prune_snapshots(self);
    if (self->snapshots.count ==
        (pids ? LESSER(pids / PIDS_SHARE, SNAPSHOT_FORKS_MAX) : SNAPSHOT_FORKS_MAX))
        drop_snapshot_at(self, 0);
    snapshot_forks_add(&self->snapshots, self->history, note, *fork);
    exempt_forks(self);
}

bool checkpoints_hold_snapshot(struct checkpoints *self, uint32_t note)
{
    prune_snapshots(self);
    return snapshot_forks_find_note(&self->snapshots, note) < self->snapshots.count;
}

void checkpoints_drop_snapshot(struct checkpoints *self, uint32_t note)
{
    if (checkpoints_hold_snapshot(self, note))
        drop_snapshot_at(self, snapshot_forks_find_note(&self->snapshots, note));
}

void checkpoints_drop_snapshots(struct checkpoints *self)
{
    while (self->snapshots.count)
        drop_snapshot_at(self, 0);
}

void checkpoints_roll_back(struct checkpoints *self, uint32_t note, bool was_behind)
{
    bool is_held = checkpoints_hold_snapshot(self, note);
    /* Those of another branch could not catch up, since restore passes may lie between. */
    if (!is_held || !was_behind)
        checkpoints_drop_from(self, 0);
    if (!is_held)
        return;
    size_t index = snapshot_forks_find_note(&self->snapshots, note);
    checkpoints_drop_from(self, self->snapshots.items[index].fork.since);
    self->kept.items[self->kept.count++] =
        snapshot_forks_use(&self->snapshots, index, self->history);
    keep_within_bounds(self);
    exempt_forks(self);
}

void checkpoints_note_dump_loaded(struct checkpoints *self)
{
    self->chosen = (struct fork){0, self->history->count, self->history->count, 0, self->traffic};
    self->urgency = checkpoints_are_on(self) ? URGENCY_BEFORE_CELL : URGENCY_NONE;
}

void checkpoints_on_death(struct checkpoints *self, const struct exit_status *death)
{
    self->request = FORK_NONE;
    self->holds = false;
    self->held_pid = 0;
    self->uncovered =
        death->has_checkpoint ? time_to_catch_up(self->history, self->chosen.since) : 0;
    self->urgency = self->uncovered ? URGENCY_WHEN_IDLE : URGENCY_NONE;
    self->unsaved = self->unhashed = false;
    if (death->has_checkpoint) {
        self->memory = self->chosen.size;
        self->system_time = 0;
        return;
    }
    /* The next sandbox has the same pids. */
    self->kept.count = self->savers.count = self->for_redo.count = 0;
    forget_snapshots(self);
    self->fork_time = self->memory = self->system_time = 0;
}

void checkpoints_describe(struct checkpoints *self, struct buffer *out)
{
    const struct fork *newest = checkpoints_find(self);
    bool hindered = buffer_size(&self->blocker);
    if (!checkpoints_are_on(self)) {
        buffer_printf(out, "off");
        if (self->policy->checkpoints)
            buffer_printf(out, ", since --pids is below %d", LEAST_PIDS);
        return;
    }
    if (newest)
        buffer_printf(out, "%zu", self->kept.count);
    else
        buffer_printf(out, "none%s", self->kept.count ? " that is recent enough" : "");
    if (hindered)
        buffer_printf(out, "; no new one can be taken, since %s. Saved values and replay stand in",
                      buffer_string(&self->blocker));
}

void checkpoints_free(struct checkpoints *self)
{
    forget_snapshots(self);
    buffer_free(&self->blocker);
}
