#include "kernel/session/recovery.h"

#include "common/jsontext.h"
#include "kernel/session/order.h"

/* No client's request has this id. */
#define REQUEST UINT32_MAX

/* A step may wait for what will not happen again, like a click. It gets this much time. */
#define STEP_FACTOR 5
#define STEP_ALLOWANCE (30 * SECOND)

static void send_order(struct recovery *self, enum recovery_state state, struct buffer *order,
                       struct slice arguments, usec_t limit)
{
    self->state = state;
    supervisor_begin(self->supervisor, limit);
    interpreter_request(self->interpreter, REQUEST, buffer_slice(order), arguments);
}

static struct execution *current_step(const struct recovery *self)
{
    return &self->history->executions[self->plan.steps.items[self->step]];
}

static void run_step(struct recovery *self)
{
    AUTO_BUFFER struct buffer order = {0};
    AUTO_BUFFER struct buffer arguments = {0};
    if (self->step == self->plan.steps.count) {
        order_detach(&order);
        send_order(self, RECOVERY_DETACHING, &order, SLICE(""), STEP_ALLOWANCE);
        return;
    }
    const struct execution *execution = current_step(self);
    usec_t limit = STEP_FACTOR * execution->duration + STEP_ALLOWANCE;
    if (self->limit && STEP_FACTOR * self->limit < limit)
        limit = STEP_FACTOR * self->limit;
    self->answers = buffer_slice(&execution->answers);
    order_replay(&order, execution);
    frame_append_part(&arguments, buffer_slice(&execution->code));
    send_order(self, RECOVERY_REPLAYING, &order, buffer_slice(&arguments), limit);
}

static void end_step(struct recovery *self, const struct completion *completion)
{
    const struct execution *execution = current_step(self);
    if (execution->outcome == EXECUTION_ENDED && execution->failed != completion->failed)
        self->diverged.items[self->diverged.count++] = self->plan.steps.items[self->step];
    self->step++;
    if (completion->background > self->background)
        self->suspect = self->step;
    self->background = completion->background;
}

/* Between steps, and after the last, only what an earlier one left running can be the cause. */
static bool find_culprit(struct recovery *self)
{
    if (self->state < RECOVERY_REPLAYING || self->state == RECOVERY_CANCELLED)
        return false;
    bool replaying = self->state == RECOVERY_REPLAYING;
    if (self->suspect && !(replaying && self->supervisor->started))
        self->step = self->suspect - 1;
    else if (!replaying && self->step)
        self->step--;
    return self->step < self->plan.steps.count;
}

static void ask_for_names(struct recovery *self)
{
    AUTO_BUFFER struct buffer order = {0};
    AUTO_BUFFER struct buffer known = {0};
    order_verify(&order);
    names_list_known(self->names, &known);
    send_order(self, RECOVERY_VERIFYING, &order, buffer_slice(&known), STEP_ALLOWANCE);
}

static void compare_names(struct recovery *self, struct slice reported)
{
    struct names *actual = names_new();
    names_update(actual, reported);
    names_compare(self->names, actual, &self->difference);
    names_free(self->names);
    self->names = actual;
    self->state = RECOVERY_NOT_NEEDED;
}

static void move_shield(struct recovery *self, enum recovery_state state)
{
    self->state = state;
    interpreter_take_step(self->interpreter,
                          state == RECOVERY_RAISING_SHIELD ? STEP_RAISE_SHIELD : STEP_LOWER_SHIELD);
}

bool recovery_is_running(const struct recovery *recovery)
{
    return recovery->state > RECOVERY_NEEDED;
}

void recovery_begin(struct recovery *recovery, usec_t limit, bool keep_doubts)
{
    plan_free(&recovery->plan);
    if (!keep_doubts)
        names_difference_free(&recovery->difference);
    planner_plan(recovery->history, &recovery->plan);
    recovery->diverged = (struct plan_list){
        alloc_resize(recovery->diverged.items, recovery->plan.steps.count, sizeof(size_t)), 0};
    recovery->limit = limit;
    recovery->step = recovery->suspect = recovery->background = 0;
    move_shield(recovery, RECOVERY_RAISING_SHIELD);
}

void recovery_on_shield_moved(struct recovery *recovery)
{
    if (recovery->state == RECOVERY_RAISING_SHIELD)
        run_step(recovery);
    else if (recovery->state == RECOVERY_LOWERING_SHIELD)
        ask_for_names(recovery);
}

void recovery_on_prompt(struct recovery *recovery)
{
    struct slice answer = SLICE("null");
    if (recovery->state == RECOVERY_REPLAYING)
        frame_take_part(&recovery->answers, &answer);
    interpreter_answer(recovery->interpreter, answer);
}

void recovery_on_done(struct recovery *recovery, const struct completion *completion)
{
    supervisor_end(recovery->supervisor);
    if (recovery->state == RECOVERY_DETACHING) {
        recovery->left_running = !jsontext_bool(jsontext_member(completion->reply, "ended"), false);
        move_shield(recovery, RECOVERY_LOWERING_SHIELD);
    } else if (recovery->state == RECOVERY_VERIFYING) {
        compare_names(recovery, completion->names);
    } else if (recovery->supervisor->pressure == PRESSURE_TIMED_OUT) {
        /* Half a step has left a state that never was, so start again without it. */
        interpreter_kill(recovery->interpreter);
    } else {
        end_step(recovery, completion);
        run_step(recovery);
    }
}

void recovery_cancel(struct recovery *recovery)
{
    if (!recovery_is_running(recovery))
        return;
    recovery->state = RECOVERY_CANCELLED;
    supervisor_end(recovery->supervisor);
    interpreter_kill(recovery->interpreter);
}

bool recovery_on_death(struct recovery *recovery)
{
    bool blamed = find_culprit(recovery);
    if (blamed)
        current_step(recovery)->outcome = EXECUTION_UNREPEATABLE;
    recovery->state = recovery->history->count ? RECOVERY_NEEDED : RECOVERY_NOT_NEEDED;
    return blamed;
}

void recovery_track(struct recovery *recovery, struct slice changes)
{
    if (recovery->state == RECOVERY_NOT_NEEDED)
        names_update(recovery->names, changes);
}

void recovery_free(struct recovery *recovery)
{
    plan_free(&recovery->plan);
    names_difference_free(&recovery->difference);
    names_free(recovery->names);
    alloc_free_at(&recovery->diverged.items);
}
