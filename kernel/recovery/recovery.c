#include "kernel/recovery/recovery.h"

#include "common/json/jsontext.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/worker/request.h"

#include <sys/wait.h>

/* A step may wait for what will not happen again, like a click. It gets this much time. */
#define STEP_FACTOR 5
#define STEP_ALLOWANCE (30 * SECOND)
/* An heir that hangs may be waiting for a process that has been ended. */
#define HEIR_ALLOWANCE (10 * SECOND)
/* The other orders import what the session had imported. */
#define OTHER_ALLOWANCE (120 * SECOND)

static struct execution *execution_of(const struct recovery *self, size_t step)
{
    return &self->archive->history.executions[self->plan.steps[step].execution];
}

/* With no code to run, an heir has nothing to be shielded from. */
static bool needs_shield(const struct recovery *self)
{
    return !self->is_heir || self->plan.count;
}

static void send_order(struct recovery *self, enum recovery_state state, const char *verb,
                       const struct buffer *effects)
{
    AUTO_BUFFER struct buffer order = {0};
    AUTO_BUFFER struct buffer arguments = {0};
    struct terms terms = {.counter = self->counter};
    const struct event *event = NULL;
    usec_t limit = self->is_heir ? 2 * HEIR_ALLOWANCE : OTHER_ALLOWANCE;
    if (state == RECOVERY_RUNNING || state == RECOVERY_LOADING) {
        const struct execution *execution = execution_of(self, self->step);
        event = &execution->event;
        terms = (struct terms){.counter = event->count + !(event->flags & EVENT_IN_HISTORY),
                               .serial = execution->serial,
                               .from_line = execution->from_line,
                               .until_line = execution->until_line,
                               .allow_stdin = event->answers.size > 0,
                               .sees_all = execution->sees_all};
        frame_append_part(&arguments, event->code.size ? event->code : SLICE("\"\""));
        self->answers = event->answers;
    }
    if (state == RECOVERY_RUNNING)
        limit = LESSER(STEP_FACTOR * event->duration +
                           (self->is_heir ? HEIR_ALLOWANCE : STEP_ALLOWANCE),
                       self->limit ? STEP_FACTOR * self->limit : UINT64_MAX);
    terms.resumes = self->is_heir || self->forgets;
    terms.shielded = needs_shield(self);
    terms.forks = checkpoints_can_fork(self->checkpoints);
    terms.resync = self->is_heir && self->checkpoints->heir.traffic != self->checkpoints->traffic;
    frame_append_part(&arguments, buffer_slice(effects));
    order_append(&order, verb, event, &terms);
    self->state = state;
    supervisor_begin(self->supervisor, limit);
    interpreter_request(self->interpreter, INTERPRETER_OWN_REQUEST, buffer_slice(&order),
                        buffer_slice(&arguments));
}

static void send_open(struct recovery *self)
{
    AUTO_BUFFER struct buffer effects = {0};
    const struct history *history = &self->archive->history;
    if (self->is_first || self->is_heir)
        briefing_append_sources(
            history, self->is_heir ? self->checkpoints->heir.sources : history->epoch, &effects);
    briefing_append_lost(history, &effects);
    send_order(self, RECOVERY_OPENING, "open", &effects);
}

static void send_close(struct recovery *self)
{
    AUTO_BUFFER struct buffer effects = {0};
    briefing_append_lost(&self->archive->history, &effects);
    /* A checkpoint for a redo lacks the cells that have only shown something since the undo. */
    if (self->is_heir && self->checkpoints->heir.sources != self->checkpoints->heir.since)
        briefing_append_present(&self->briefing, &effects);
    briefing_append_close(&self->archive->history, &self->plan.kept, &effects);
    briefing_append_retracted(&self->archive->history, &self->retracted, &effects);
    send_order(self, RECOVERY_CLOSING, "close", &effects);
}

/* `has_run` says that the code of the current step is done with. */
static void take_step(struct recovery *self, bool has_run)
{
    AUTO_BUFFER struct buffer effects = {0};
    const struct step *step =
        self->abandoned || self->step == self->plan.count ? NULL : &self->plan.steps[self->step];
    if (!needs_shield(self)) {
        send_close(self);
    } else if (!step) {
        if (self->abandoned)
            indexes_free(&self->plan.kept);
        if (!self->is_heir && !self->forgets)
            briefing_append_present(&self->briefing, &effects);
        briefing_append_close(&self->archive->history, &self->plan.kept, &effects);
        send_order(self, RECOVERY_DETACHING, "detach", &effects);
    } else if (step->run && !has_run) {
        if (!self->is_heir)
            briefing_append_run(&self->briefing, &self->verifier, step, &effects);
        send_order(self, RECOVERY_RUNNING, step->skips ? "skip" : "replay", &effects);
    } else if (step->units) {
        briefing_append_load(&self->briefing, step, &effects);
        send_order(self, RECOVERY_LOADING, "load", &effects);
    } else {
        self->step++;
        take_step(self, false);
    }
}

static void kill_interpreter(struct recovery *self)
{
    self->state = RECOVERY_KILLING;
    supervisor_end(self->supervisor);
    interpreter_kill(self->interpreter);
}

static void end_run(struct recovery *self, const struct completion *completion)
{
    const struct step *step = &self->plan.steps[self->step];
    const struct execution *execution = execution_of(self, self->step);
    bool whole = planner_can_run(execution) && !(execution->event.flags & EVENT_INTERRUPTED);
    if (!self->abandoned && !step->skips)
        indexes_add(&self->findings->replayed, step->execution);
    if (!self->abandoned && !whole && history_ran_code(execution))
        indexes_add(&self->findings->skipped, step->execution);
    if (!self->abandoned && whole && !step->skips &&
        completion->failed != !!(execution->event.flags & EVENT_FAILED))
        indexes_add(&self->findings->diverged, step->execution);
    verifier_note_run(&self->verifier, step, completion->failed, completion->effects);
    if (completion->background > self->background)
        self->suspect = self->step + 1;
    self->background = completion->background;
    take_step(self, true);
}

/* Those that the steps so far have run calls of. `keys` may be NULL. */
static bool find_changed_modules(const struct recovery *self, struct indexes *keys)
{
    const struct history *history = &self->archive->history;
    bool any = false;
    for (size_t i = 0; i < self->step; i++) {
        FOR_RANGE (j, execution_of(self, i)->versions) {
            uint32_t key = history->versions[j].key;
            if (!self->plan.steps[i].run || history->keys[key].kind != KEY_MODULE ||
                !history->keys[key].waiting)
                continue;
            any = true;
            if (keys)
                indexes_add(keys, key);
        }
    }
    return any;
}

static void end_load(struct recovery *self, const struct completion *completion)
{
    const struct step *step = &self->plan.steps[self->step];
    /* Else the next round plans without those values. */
    if (!self->abandoned && verifier_note_load(&self->verifier, step, completion->effects))
        indexes_add(&self->findings->loaded, step->execution);
    else
        self->abandoned = true;
    self->step++;
    if (self->abandoned && self->is_first && find_changed_modules(self, NULL)) {
        self->starts_over = true;
        kill_interpreter(self);
        return;
    }
    take_step(self, false);
}

static void move_shield(struct recovery *self, enum recovery_state state)
{
    self->state = state;
    interpreter_take_step(self->interpreter,
                          state == RECOVERY_RAISING_SHIELD ? STEP_RAISE_SHIELD : STEP_LOWER_SHIELD,
                          NULL);
}

static void close_round(struct recovery *self, struct slice reported)
{
    uint32_t events = self->archive->history.count;
    size_t restored = self->findings->restored.count;
    /* A library that is half made cannot be made again in this interpreter. */
    if (self->abandoned && find_changed_modules(self, &self->plan.kept))
        verifier_note_abandoned(&self->verifier, &self->plan.kept);
    bool any_lost = findings_verify(self->findings, self->archive, &self->verifier,
                                    &self->plan.kept, &self->accepted, reported);
    self->state = RECOVERY_IDLE;
    /* No heir could repeat a round, or should repeat what this one has found to be different. */
    if (!self->is_heir || self->archive->history.count > events)
        checkpoints_note_restored(self->checkpoints);
    if (self->is_heir) {
        strlist_cut(&self->findings->restored, restored);
        self->findings->from_checkpoint = true;
    } else if (!self->forgets) {
        self->is_first = false;
        self->owed = self->abandoned;
        if (!self->abandoned)
            recovery_want_none(self);
    }
    indexes_free(&self->retracted);
    self->is_heir = false;
    self->forgets = any_lost;
    if (any_lost)
        recovery_begin(self, self->counter);
}

static void leave_out(struct recovery *self, size_t step)
{
    notes_mark(self->archive, EFFECT_UNREPEATABLE, self->plan.steps[step].execution);
}

void recovery_start_over(struct recovery *recovery)
{
    struct history *history = &recovery->archive->history;
    recovery->state = RECOVERY_IDLE;
    recovery->is_heir = recovery->forgets = false;
    indexes_free(&recovery->retracted);
    recovery->is_first = recovery->owed = history->epoch < history->count;
    for (uint32_t i = 1; i < history->key_count; i++) {
        history->keys[i].waiting = history->keys[i].current && history->keys[i].kind != KEY_STATE;
        history->keys[i].is_half_made = false;
    }
}

bool recovery_is_running(const struct recovery *recovery)
{
    return recovery->state != RECOVERY_IDLE;
}

void recovery_begin(struct recovery *recovery, uint32_t counter)
{
    plan_free(&recovery->plan);
    briefing_free(&recovery->briefing);
    recovery->briefing.history = &recovery->archive->history;
    struct history *history = &recovery->archive->history;
    verifier_free(&recovery->verifier);
    recovery->verifier.history = history;
    if (recovery->is_heir)
        planner_catch_up(history, recovery->checkpoints->heir.since, &recovery->plan);
    else if (!recovery->forgets)
        planner_plan(history, &recovery->wanted, recovery->accepted.count, &recovery->plan);
    for (size_t i = 0; i < recovery->plan.kept.count; i++)
        history->keys[recovery->plan.kept.items[i]].waiting = true;
    recovery->counter = counter;
    recovery->abandoned = false;
    recovery->step = recovery->suspect = 0;
    if (needs_shield(recovery))
        move_shield(recovery, RECOVERY_RAISING_SHIELD);
    else
        send_open(recovery);
}

void recovery_on_shield_moved(struct recovery *recovery)
{
    if (recovery->state == RECOVERY_RAISING_SHIELD)
        send_open(recovery);
    else if (recovery->state == RECOVERY_LOWERING_SHIELD)
        send_close(recovery);
}

void recovery_on_prompt(struct recovery *recovery)
{
    struct slice answer = SLICE("null");
    if (recovery->state == RECOVERY_RUNNING)
        frame_take_part(&recovery->answers, &answer);
    interpreter_answer(recovery->interpreter, answer);
}

void recovery_on_done(struct recovery *recovery, const struct completion *completion)
{
    supervisor_end(recovery->supervisor);
    checkpoints_note(recovery->checkpoints, completion, NULL);
    bool of_step = recovery->state == RECOVERY_RUNNING || recovery->state == RECOVERY_LOADING;
    bool timed_out = recovery->supervisor->pressure == PRESSURE_TIMED_OUT;
    if (recovery->state == RECOVERY_RUNNING && timed_out && !recovery->is_heir) {
        leave_out(recovery, recovery->step);
        recovery->abandoned = true;
    }
    /* The worker's own code has failed, or the checkpoint is not sound. */
    if ((completion->failed && !of_step) || (timed_out && recovery->is_heir)) {
        interpreter_kill(recovery->interpreter);
    } else if (recovery->state == RECOVERY_OPENING) {
        recovery->background = completion->background;
        take_step(recovery, false);
    } else if (recovery->state == RECOVERY_RUNNING) {
        end_run(recovery, completion);
    } else if (recovery->state == RECOVERY_LOADING) {
        end_load(recovery, completion);
    } else if (recovery->state == RECOVERY_DETACHING) {
        recovery->findings->left_running |=
            !jsontext_bool(jsontext_member(completion->reply, "ended"), false);
        move_shield(recovery, RECOVERY_LOWERING_SHIELD);
    } else if (recovery->state == RECOVERY_CLOSING) {
        close_round(recovery, completion->effects);
    }
}

void recovery_cancel(struct recovery *recovery)
{
    if (!recovery_is_running(recovery) || recovery->state >= RECOVERY_DETACHING ||
        recovery->is_heir || recovery->forgets)
        return;
    bool again = recovery->abandoned;
    recovery->abandoned = true;
    /* A first round has nothing to keep alive, and may have configured libraries by half. */
    if (recovery->is_first || (again && recovery->state != RECOVERY_RUNNING))
        kill_interpreter(recovery);
    else if (recovery->state == RECOVERY_RUNNING)
        supervisor_interrupt(recovery->supervisor);
}

/* Between steps, and after the last, only what an earlier one left running can be the cause. */
static bool blame(struct recovery *self, const struct death *death)
{
    bool in_step = self->state == RECOVERY_RUNNING && self->supervisor->started;
    if (self->state < RECOVERY_RUNNING || self->state == RECOVERY_KILLING || self->abandoned)
        return false;
    if (self->state == RECOVERY_LOADING && !self->suspect) {
        verifier_note_load(&self->verifier, &self->plan.steps[self->step], SLICE(""));
        return true;
    }
    size_t step = self->suspect && !in_step         ? self->suspect - 1
                  : self->state == RECOVERY_RUNNING ? self->step
                                                    : self->step - 1;
    if (step >= self->plan.count || !self->plan.steps[step].run || self->plan.steps[step].skips)
        return false;
    /* The first time, that may have been another's doing. */
    bool was_killed = death->cause == DEATH_VANISHED ||
                      (death->cause == DEATH_EXITED && WIFSIGNALED(death->wait_status) &&
                       WTERMSIG(death->wait_status) == SIGKILL);
    if (was_killed && self->supervisor->pressure == PRESSURE_NONE &&
        !execution_of(self, step)->was_killed)
        return execution_of(self, step)->was_killed = true;
    leave_out(self, step);
    return true;
}

bool recovery_on_death(struct recovery *recovery, const struct death *death)
{
    bool blamed = recovery->is_heir || recovery->starts_over || blame(recovery, death);
    recovery->starts_over = false;
    if (death->has_heir)
        recovery->is_heir = true;
    else
        recovery_start_over(recovery);
    return blamed;
}

void recovery_want_none(struct recovery *recovery)
{
    indexes_free(&recovery->wanted);
    indexes_free(&recovery->accepted);
}

void recovery_free(struct recovery *recovery)
{
    verifier_free(&recovery->verifier);
    plan_free(&recovery->plan);
    briefing_free(&recovery->briefing);
    recovery_want_none(recovery);
    indexes_free(&recovery->retracted);
}
