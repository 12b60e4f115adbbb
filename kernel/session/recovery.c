#include "kernel/session/recovery.h"

#include "common/jsontext.h"
#include "kernel/session/notes.h"
#include "kernel/session/order.h"

/* A step may wait for what will not happen again, like a click. It gets this much time. */
#define STEP_FACTOR 5
#define STEP_ALLOWANCE (30 * SECOND)
/* An heir that hangs may be waiting for a thread that it does not have. */
#define HEIR_ALLOWANCE (10 * SECOND)
/* The other orders import what the session had imported. */
#define OTHER_ALLOWANCE (120 * SECOND)

static struct execution *execution_of(const struct recovery *self, size_t step)
{
    return &self->archive->history.executions[self->plan.steps[step].execution];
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
                               .allow_stdin = event->answers.size > 0,
                               .sees_all = execution->sees_all};
        frame_append_part(&arguments, event->code.size ? event->code : SLICE("\"\""));
        self->answers = event->answers;
    }
    if (state == RECOVERY_RUNNING)
        limit = LESSER(STEP_FACTOR * event->duration +
                           (self->is_heir ? HEIR_ALLOWANCE : STEP_ALLOWANCE),
                       self->limit ? STEP_FACTOR * self->limit : UINT64_MAX);
    terms.resumes = self->is_heir;
    terms.resync = self->checkpoints->heir.traffic != self->checkpoints->traffic;
    frame_append_part(&arguments, buffer_slice(effects));
    order_append(&order, verb, event, &terms);
    self->state = state;
    supervisor_begin(self->supervisor, limit);
    interpreter_request(self->interpreter, INTERPRETER_OWN_REQUEST, buffer_slice(&order),
                        buffer_slice(&arguments));
}

/* With no code to run, an heir has nothing to be shielded from. */
static bool needs_shield(const struct recovery *self)
{
    return !self->is_heir || self->plan.count;
}

static void send_open(struct recovery *self)
{
    AUTO_BUFFER struct buffer effects = {0};
    const struct history *history = &self->archive->history;
    if (self->is_first || self->is_heir)
        briefing_append_sources(
            history, self->is_heir ? self->checkpoints->heir.since : history->epoch, &effects);
    send_order(self, RECOVERY_OPENING, "open", &effects);
}

static void send_close(struct recovery *self)
{
    AUTO_BUFFER struct buffer effects = {0};
    if (self->abandoned)
        indexes_free(&self->plan.kept);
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
        if (!self->is_heir)
            briefing_append_present(&self->briefing, &effects);
        send_order(self, RECOVERY_DETACHING, "detach", &effects);
    } else if (step->run && !has_run) {
        if (!self->is_heir)
            briefing_append_run(&self->briefing, step, &effects);
        send_order(self, RECOVERY_RUNNING,
                   planner_can_run(execution_of(self, self->step)) ? "replay" : "skip", &effects);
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
    const struct execution *execution = execution_of(self, self->step);
    uint32_t index = self->plan.steps[self->step].execution;
    bool whole = planner_can_run(execution) && !(execution->event.flags & EVENT_INTERRUPTED);
    if (!self->abandoned && planner_can_run(execution))
        indexes_add(&self->findings->replayed, index);
    if (!self->abandoned && !whole && history_ran_code(execution))
        indexes_add(&self->findings->skipped, index);
    if (!self->abandoned && whole &&
        completion->failed != !!(execution->event.flags & EVENT_FAILED))
        indexes_add(&self->findings->diverged, index);
    if (completion->background > self->background)
        self->suspect = self->step + 1;
    self->background = completion->background;
    take_step(self, true);
}

static void end_load(struct recovery *self, const struct completion *completion)
{
    const struct step *step = &self->plan.steps[self->step];
    if (completion->failed && !self->abandoned) {
        /* The next round plans without these files. */
        execution_of(self, self->step)->broken_units |= step->units;
        self->abandoned = true;
    } else if (!completion->failed) {
        indexes_add(&self->findings->loaded, step->execution);
    }
    self->step++;
    take_step(self, false);
}

static void move_shield(struct recovery *self, enum recovery_state state)
{
    self->state = state;
    interpreter_take_step(self->interpreter,
                          state == RECOVERY_RAISING_SHIELD ? STEP_RAISE_SHIELD : STEP_LOWER_SHIELD);
}

static void close_round(struct recovery *self, struct slice reported)
{
    uint32_t events = self->archive->history.count;
    size_t restored = self->findings->restored.count;
    findings_verify(self->findings, self->archive, &self->plan.kept, reported);
    self->state = RECOVERY_IDLE;
    /* No heir could repeat a round, or should repeat what this one has found to be different. */
    if (!self->is_heir || self->archive->history.count > events)
        checkpoints_note_restored(self->checkpoints);
    if (self->is_heir) {
        strlist_cut(&self->findings->restored, restored);
        self->findings->from_checkpoint = true;
        self->is_heir = false;
        return;
    }
    indexes_free(&self->retracted);
    self->is_first = false;
    self->owed = self->abandoned;
    if (!self->abandoned)
        indexes_free(&self->wanted);
}

static void leave_out(struct recovery *self, size_t step)
{
    notes_mark(self->archive, EFFECT_UNREPEATABLE, self->plan.steps[step].execution);
}

void recovery_start_over(struct recovery *recovery)
{
    struct history *history = &recovery->archive->history;
    recovery->state = RECOVERY_IDLE;
    recovery->is_heir = false;
    indexes_free(&recovery->retracted);
    recovery->is_first = recovery->owed = history->epoch < history->count;
    for (uint32_t i = 1; i < history->key_count; i++)
        history->keys[i].waiting = history->keys[i].current && history->keys[i].kind != KEY_STATE;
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
    if (recovery->is_heir)
        planner_catch_up(history, recovery->checkpoints->heir.since, &recovery->plan);
    else
        planner_plan(history, &recovery->wanted, &recovery->plan);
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
        findings_take_ties(recovery->findings, &recovery->archive->history, completion->effects);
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
    if (!recovery_is_running(recovery) || recovery->state >= RECOVERY_CLOSING || recovery->is_heir)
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
static bool blame(struct recovery *self)
{
    bool in_step = self->state == RECOVERY_RUNNING && self->supervisor->started;
    if (self->state < RECOVERY_RUNNING || self->state == RECOVERY_KILLING || self->abandoned)
        return false;
    if (self->state == RECOVERY_LOADING && !self->suspect) {
        execution_of(self, self->step)->broken_units |= self->plan.steps[self->step].units;
        return true;
    }
    size_t step = self->suspect && !in_step         ? self->suspect - 1
                  : self->state == RECOVERY_RUNNING ? self->step
                                                    : self->step - 1;
    if (step >= self->plan.count || !planner_can_run(execution_of(self, step)))
        return false;
    leave_out(self, step);
    return true;
}

bool recovery_on_death(struct recovery *recovery, const struct death *death)
{
    bool blamed = recovery->is_heir || blame(recovery);
    if (death->has_heir)
        recovery->is_heir = true;
    else
        recovery_start_over(recovery);
    return blamed;
}

void recovery_free(struct recovery *recovery)
{
    plan_free(&recovery->plan);
    briefing_free(&recovery->briefing);
    indexes_free(&recovery->wanted);
    indexes_free(&recovery->retracted);
}
