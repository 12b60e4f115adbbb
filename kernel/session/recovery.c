#include "kernel/session/recovery.h"

#include "common/jsontext.h"
#include "kernel/session/order.h"

/* No client's request has this id. */
#define REQUEST UINT32_MAX

/* A step may wait for what will not happen again, like a click. It gets this much time. */
#define STEP_FACTOR 5
#define STEP_ALLOWANCE (30 * SECOND)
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
    usec_t limit = OTHER_ALLOWANCE;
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
        limit = LESSER(STEP_FACTOR * event->duration + STEP_ALLOWANCE,
                       self->limit ? STEP_FACTOR * self->limit : UINT64_MAX);
    frame_append_part(&arguments, buffer_slice(effects));
    order_append(&order, verb, event, &terms);
    self->state = state;
    supervisor_begin(self->supervisor, limit);
    interpreter_request(self->interpreter, REQUEST, buffer_slice(&order), buffer_slice(&arguments));
}

/* `has_run` says that the code of the current step is done with. */
static void take_step(struct recovery *self, bool has_run)
{
    AUTO_BUFFER struct buffer effects = {0};
    const struct step *step =
        self->abandoned || self->step == self->plan.count ? NULL : &self->plan.steps[self->step];
    if (!step) {
        briefing_append_present(&self->briefing, &effects);
        send_order(self, RECOVERY_DETACHING, "detach", &effects);
    } else if (step->run && !has_run) {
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
    findings_verify(self->findings, self->archive, &self->plan.kept, reported);
    self->state = RECOVERY_IDLE;
    self->is_first = false;
    self->owed = self->abandoned;
    if (!self->abandoned)
        indexes_free(&self->wanted);
}

static void leave_out(struct recovery *self, size_t step)
{
    AUTO_BUFFER struct buffer effects = {0};
    effect_append(&effects,
                  (struct effect){EFFECT_UNREPEATABLE, self->plan.steps[step].execution + 1,
                                  SLICE("execution"), SLICE("")});
    archive_record(self->archive,
                   &(struct event){.kind = EVENT_NOTE, .effects = buffer_slice(&effects)});
}

void recovery_start_over(struct recovery *recovery)
{
    struct history *history = &recovery->archive->history;
    recovery->state = RECOVERY_IDLE;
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
    planner_plan(&recovery->archive->history, &recovery->wanted, &recovery->plan);
    recovery->counter = counter;
    recovery->abandoned = false;
    recovery->step = recovery->suspect = 0;
    move_shield(recovery, RECOVERY_RAISING_SHIELD);
}

void recovery_on_shield_moved(struct recovery *recovery)
{
    AUTO_BUFFER struct buffer effects = {0};
    if (recovery->state == RECOVERY_RAISING_SHIELD) {
        if (recovery->is_first)
            briefing_append_sources(&recovery->archive->history, &effects);
        send_order(recovery, RECOVERY_OPENING, "open", &effects);
    } else if (recovery->state == RECOVERY_LOWERING_SHIELD) {
        if (recovery->abandoned)
            indexes_free(&recovery->plan.kept);
        briefing_append_close(&recovery->archive->history, &recovery->plan.kept, &effects);
        send_order(recovery, RECOVERY_CLOSING, "close", &effects);
    }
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
    bool of_step = recovery->state == RECOVERY_RUNNING || recovery->state == RECOVERY_LOADING;
    if (recovery->state == RECOVERY_RUNNING &&
        recovery->supervisor->pressure == PRESSURE_TIMED_OUT) {
        leave_out(recovery, recovery->step);
        recovery->abandoned = true;
    }
    if (completion->failed && !of_step) {
        interpreter_kill(recovery->interpreter); /* the worker's own code has failed */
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
    if (!recovery_is_running(recovery) || recovery->state >= RECOVERY_CLOSING)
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

bool recovery_on_death(struct recovery *recovery)
{
    bool blamed = blame(recovery);
    recovery_start_over(recovery);
    return blamed;
}

void recovery_free(struct recovery *recovery)
{
    plan_free(&recovery->plan);
    briefing_free(&recovery->briefing);
    indexes_free(&recovery->wanted);
}
