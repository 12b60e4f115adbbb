#include "kernel/recovery/recovery.h"

#include "common/json/jsontext.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/worker/request.h"

#include <sys/wait.h>

/* A step may wait for what will not happen again, like a click. It gets this much time. */
#define STEP_FACTOR 5
#define STEP_ALLOWANCE (30 * SECOND)
/* A restored worker that hangs may be waiting for a process that has been ended. */
#define TAKE_OVER_ALLOWANCE (10 * SECOND)
/* The other requests import what the session had imported. */
#define OTHER_ALLOWANCE (120 * SECOND)

static struct execution *execution_of(const struct recovery *self, size_t step)
{
    return &self->journal->history.executions[self->plan.steps[step].execution];
}

/* With no code to run, a restored worker has nothing to be kept from. */
static bool needs_overlay(const struct recovery *self)
{
    return !self->from_checkpoint || self->plan.count;
}

static void send_request(struct recovery *self, enum recovery_state state, const char *verb,
                         const struct buffer *effects)
{
    struct request_options options = {.counter = self->counter};
    const struct event *event = NULL;
    usec_t limit = self->from_checkpoint ? 2 * TAKE_OVER_ALLOWANCE : OTHER_ALLOWANCE;
    if (state == RECOVERY_RUNNING || state == RECOVERY_LOADING) {
        const struct execution *execution = execution_of(self, self->step);
        event = &execution->event;
        options =
            (struct request_options){.counter = event->count + !(event->flags & EVENT_IN_HISTORY),
                                     .serial = execution->serial,
                                     .from_line = execution->from_line,
                                     .until_line = execution->until_line,
                                     .allow_stdin = event->answers.size > 0,
                                     .sees_all = execution->sees_all};
        self->answers = event->answers;
    }
    if (state == RECOVERY_RUNNING)
        limit = LESSER(STEP_FACTOR * event->duration +
                           (self->from_checkpoint ? TAKE_OVER_ALLOWANCE : STEP_ALLOWANCE),
                       self->limit ? STEP_FACTOR * self->limit : UINT64_MAX);
    options.resumes = self->from_checkpoint || self->forgets;
    options.overlaid = needs_overlay(self);
    options.forks = checkpoints_can_fork(self->checkpoints);
    options.resync =
        self->from_checkpoint && self->checkpoints->chosen.traffic != self->checkpoints->traffic;
    self->state = state;
    timeout_begin(self->timeout, limit);
    process_request(self->process, PROCESS_OWN_REQUEST,
                    &(struct worker_request){verb, options, event, event ? event->code : SLICE(""),
                                             buffer_slice(effects), SLICE("")});
}

static void send_open(struct recovery *self)
{
    AUTO_BUFFER effects = {0};
    const struct history *history = &self->journal->history;
    uint32_t since = self->from_checkpoint ? self->checkpoints->chosen.sources
                     : self->is_first      ? history->epoch
                     : self->untold        ? self->untold - 1
                                           : history->count;
    self->untold = 0;
    step_encoder_append_sources(history, since, &effects);
    step_encoder_append_lost(history, &effects);
    send_request(self, RECOVERY_OPENING, "open", &effects);
}

static void send_close(struct recovery *self)
{
    AUTO_BUFFER effects = {0};
    step_encoder_append_lost(&self->journal->history, &effects);
    /* A checkpoint for a redo lacks the cells that have only shown something since the undo. */
    if (self->from_checkpoint &&
        self->checkpoints->chosen.sources != self->checkpoints->chosen.since)
        step_encoder_append_present(&self->encoder, &effects);
    step_encoder_append_close(&self->journal->history, &self->plan.kept, &effects);
    step_encoder_append_retracted(&self->journal->history, &self->retracted, &effects);
    send_request(self, RECOVERY_CLOSING, "close", &effects);
}

/* `has_run` says that the code of the current step is done with. */
static void take_step(struct recovery *self, bool has_run)
{
    AUTO_BUFFER effects = {0};
    const struct step *step =
        self->abandoned || self->step == self->plan.count ? NULL : &self->plan.steps[self->step];
    if (!needs_overlay(self)) {
        send_close(self);
    } else if (!step) {
        if (self->abandoned)
            indexes_free(&self->plan.kept);
        if (!self->from_checkpoint && !self->forgets)
            step_encoder_append_present(&self->encoder, &effects);
        step_encoder_append_close(&self->journal->history, &self->plan.kept, &effects);
        send_request(self, RECOVERY_DETACHING, "detach", &effects);
    } else if (step->run && !has_run) {
        if (!self->from_checkpoint)
            step_encoder_append_run(&self->encoder, &self->verifier, step, &effects);
        send_request(self, RECOVERY_RUNNING, step->skips ? "skip" : "replay", &effects);
    } else if (step->units) {
        step_encoder_append_load(&self->encoder, step, &effects);
        send_request(self, RECOVERY_LOADING, "load", &effects);
    } else {
        self->step++;
        take_step(self, false);
    }
}

static void kill_process(struct recovery *self)
{
    self->state = RECOVERY_KILLING;
    timeout_end(self->timeout);
    process_kill(self->process);
}

static void end_run(struct recovery *self, const struct completion *completion)
{
    const struct step *step = &self->plan.steps[self->step];
    const struct execution *execution = execution_of(self, self->step);
    bool whole = planner_can_run(execution) && !(execution->event.flags & EVENT_INTERRUPTED);
    if (!self->abandoned && !step->skips)
        indexes_add(&self->report->replayed, step->execution);
    if (!self->abandoned && !whole && history_ran_code(execution))
        indexes_add(&self->report->skipped, step->execution);
    if (!self->abandoned && whole && !step->skips &&
        completion->failed != !!(execution->event.flags & EVENT_FAILED))
        indexes_add(&self->report->diverged, step->execution);
    verifier_note_run(&self->verifier, step, completion->failed, completion->effects);
    if (completion->background > self->background)
        self->suspect = self->step + 1;
    self->background = completion->background;
    take_step(self, true);
}

/* Those that the steps so far have run calls of. `keys` may be NULL. */
static bool find_changed_modules(const struct recovery *self, struct indexes *keys)
{
    const struct history *history = &self->journal->history;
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
    /* Else the next pass plans without those values. */
    if (!self->abandoned && verifier_note_load(&self->verifier, step, completion->effects))
        indexes_add(&self->report->loaded, step->execution);
    else
        self->abandoned = true;
    self->step++;
    if (self->abandoned && self->is_first && find_changed_modules(self, NULL)) {
        self->starts_over = true;
        kill_process(self);
        return;
    }
    take_step(self, false);
}

static void move_overlay(struct recovery *self, enum recovery_state state)
{
    struct step_options options = {.subject = self->plan.count && !self->from_checkpoint};
    self->state = state;
    process_take_step(self->process,
                      state == RECOVERY_RAISING_OVERLAY ? STEP_RAISE_OVERLAY : STEP_LOWER_OVERLAY,
                      &options);
}

static void close_pass(struct recovery *self, struct slice reported)
{
    uint32_t events = self->journal->history.count;
    size_t restored = self->report->restored.count;
    /* A library that is half made cannot be made again in this interpreter. */
    if (self->abandoned && find_changed_modules(self, &self->plan.kept))
        verifier_note_abandoned(&self->verifier, &self->plan.kept);
    bool any_lost = restore_report_verify(self->report, self->journal, &self->verifier,
                                          &self->plan.kept, &self->accepted, reported);
    self->state = RECOVERY_IDLE;
    /* No restored worker could repeat a pass, or should repeat what this one has found to be
     * different. */
    if (!self->from_checkpoint || self->journal->history.count > events)
        checkpoints_note_restored(self->checkpoints);
    if (self->from_checkpoint) {
        strlist_cut(&self->report->restored, restored);
        self->report->from_checkpoint = self->checkpoints->chosen.pid != 0; /* else a dump */
    } else if (!self->forgets) {
        self->is_first = false;
        self->owed = self->abandoned;
        if (!self->abandoned)
            recovery_want_none(self);
    }
    indexes_free(&self->retracted);
    self->from_checkpoint = false;
    self->forgets = any_lost;
    if (any_lost)
        recovery_begin(self, self->counter);
}

static void leave_out(struct recovery *self, size_t step)
{
    kernel_events_mark(self->journal, EFFECT_UNREPEATABLE, self->plan.steps[step].execution);
}

void recovery_start_over(struct recovery *self)
{
    struct history *history = &self->journal->history;
    self->state = RECOVERY_IDLE;
    self->from_checkpoint = self->forgets = false;
    indexes_free(&self->retracted);
    self->is_first = self->owed = history->epoch < history->count;
    for (uint32_t i = 1; i < history->key_count; i++) {
        history->keys[i].waiting = history->keys[i].current && history->keys[i].kind != KEY_STATE;
        history->keys[i].is_half_made = false;
    }
}

bool recovery_list_waiting(const struct recovery *self, struct strlist *keys)
{
    const struct history *history = &self->journal->history;
    bool is_whole = !self->owed && !self->retracted.count && !self->untold;
    for (uint32_t i = 1; i < history->key_count; i++) {
        is_whole &= !history->keys[i].is_half_made;
        if (history->keys[i].waiting)
            strlist_add(keys, history->keys[i].name);
    }
    return is_whole;
}

void recovery_start_from_dump(struct recovery *self, const struct strlist *waiting)
{
    struct history *history = &self->journal->history;
    self->is_first = self->owed = false;
    self->from_checkpoint = true;
    for (uint32_t i = 1; i < history->key_count; i++)
        history->keys[i].waiting = false;
    /* 0 is no key. */
    for (size_t i = 0; i < waiting->count; i++)
        history->keys[history_find_key(history, slice_of(waiting->items[i]))].waiting = true;
    history->keys[0].waiting = false;
    checkpoints_note_dump_loaded(self->checkpoints);
}

bool recovery_is_running(const struct recovery *self)
{
    return self->state != RECOVERY_IDLE;
}

void recovery_begin(struct recovery *self, uint32_t counter)
{
    plan_free(&self->plan);
    step_encoder_free(&self->encoder);
    self->encoder.history = &self->journal->history;
    struct history *history = &self->journal->history;
    verifier_free(&self->verifier);
    self->verifier.history = history;
    if (self->from_checkpoint)
        planner_catch_up(history, self->checkpoints->chosen.since, &self->plan);
    else if (!self->forgets)
        planner_plan(history, &self->wanted, self->accepted.count, &self->plan);
    for (size_t i = 0; i < self->plan.kept.count; i++)
        history->keys[self->plan.kept.items[i]].waiting = true;
    self->counter = counter;
    self->abandoned = false;
    self->step = self->suspect = 0;
    if (needs_overlay(self))
        move_overlay(self, RECOVERY_RAISING_OVERLAY);
    else
        send_open(self);
}

void recovery_on_overlay_moved(struct recovery *self)
{
    if (self->state == RECOVERY_RAISING_OVERLAY)
        send_open(self);
    else if (self->state == RECOVERY_LOWERING_OVERLAY)
        send_close(self);
}

void recovery_on_prompt(struct recovery *self)
{
    struct slice answer = SLICE("null");
    if (self->state == RECOVERY_RUNNING)
        frame_take_part(&self->answers, &answer);
    process_return_text(self->process, answer);
}

void recovery_on_done(struct recovery *self, const struct completion *completion)
{
    timeout_end(self->timeout);
    checkpoints_note(self->checkpoints, completion, NULL);
    bool of_step = self->state == RECOVERY_RUNNING || self->state == RECOVERY_LOADING;
    bool timed_out = self->timeout->pressure == PRESSURE_TIMED_OUT;
    if (self->state == RECOVERY_RUNNING && timed_out && !self->from_checkpoint) {
        leave_out(self, self->step);
        self->abandoned = true;
    }
    /* The worker's own code has failed, or the checkpoint is not sound. */
    if ((completion->failed && !of_step) || (timed_out && self->from_checkpoint)) {
        process_kill(self->process);
    } else if (self->state == RECOVERY_OPENING) {
        self->background = completion->background;
        take_step(self, false);
    } else if (self->state == RECOVERY_RUNNING) {
        end_run(self, completion);
    } else if (self->state == RECOVERY_LOADING) {
        end_load(self, completion);
    } else if (self->state == RECOVERY_DETACHING) {
        self->report->left_running |=
            !jsontext_bool(jsontext_member(completion->reply, "ended"), false);
        move_overlay(self, RECOVERY_LOWERING_OVERLAY);
    } else if (self->state == RECOVERY_CLOSING) {
        close_pass(self, completion->effects);
    }
}

void recovery_cancel(struct recovery *self)
{
    if (!recovery_is_running(self) || self->state >= RECOVERY_DETACHING || self->from_checkpoint ||
        self->forgets)
        return;
    bool again = self->abandoned;
    self->abandoned = true;
    /* A first pass has nothing to keep alive, and may have configured libraries by half. */
    if (self->is_first || (again && self->state != RECOVERY_RUNNING))
        kill_process(self);
    else if (self->state == RECOVERY_RUNNING)
        timeout_interrupt(self->timeout);
}

void recovery_give_up_take_over(struct recovery *self)
{
    timeout_end(self->timeout);
    self->state = RECOVERY_IDLE;
    self->from_checkpoint = false;
}

/* Between steps, and after the last, only what an earlier one left running can be the cause. */
static bool blame(struct recovery *self, const struct exit_status *death)
{
    bool in_step = self->state == RECOVERY_RUNNING && self->timeout->started;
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
    if (was_killed && self->timeout->pressure == PRESSURE_NONE &&
        !execution_of(self, step)->was_killed)
        return execution_of(self, step)->was_killed = true;
    leave_out(self, step);
    return true;
}

bool recovery_on_death(struct recovery *self, const struct exit_status *death)
{
    bool blamed = self->from_checkpoint || self->starts_over || blame(self, death);
    self->starts_over = false;
    if (death->has_checkpoint)
        self->from_checkpoint = true;
    else
        recovery_start_over(self);
    return blamed;
}

void recovery_want_none(struct recovery *self)
{
    indexes_free(&self->wanted);
    indexes_free(&self->accepted);
}

void recovery_free(struct recovery *self)
{
    verifier_free(&self->verifier);
    plan_free(&self->plan);
    step_encoder_free(&self->encoder);
    recovery_want_none(self);
    indexes_free(&self->retracted);
}
