#include "kernel/worker/timeout.h"

/* A second interrupt kills only this long after the first, so that a double click does not. */
#define INTERRUPT_PATIENCE (1 * SECOND)
#define NUDGES 10

static void on_nudge_due(void *context)
{
    struct supervisor *self = context;
    interpreter_nudge(self->interpreter);
    if (--self->nudges_left)
        loop_start_timer(self->loop, &self->nudge, INTERRUPT_PATIENCE / NUDGES);
}

static void send_interrupt(struct supervisor *self)
{
    if (!self->started)
        return;
    interpreter_interrupt(self->interpreter);
    self->nudges_left = NUDGES;
    loop_start_timer(self->loop, &self->nudge, INTERRUPT_PATIENCE / NUDGES);
}

static void on_limit(void *context)
{
    struct supervisor *self = context;
    self->pressure = PRESSURE_TIMED_OUT;
    send_interrupt(self);
    loop_start_timer(self->loop, &self->patience, SUPERVISOR_GRACE);
}

static void on_patience_over(void *context)
{
    struct supervisor *self = context;
    if (self->pressure == PRESSURE_TIMED_OUT)
        interpreter_stop(self->interpreter);
    else
        self->on_unresponsive(self->context);
}

static void stop_clock(struct supervisor *self)
{
    usec_t now = units_now();
    /* The timer knows of any time for which the kernel was stopped. */
    usec_t left = self->clock.deadline - LESSER(self->clock.deadline, now);
    if (self->clock.running)
        self->elapsed = self->limit - LESSER(left, self->limit);
    else if (self->running_since)
        self->elapsed += now - self->running_since;
    self->running_since = 0;
    loop_stop_timer(self->loop, &self->clock);
    loop_stop_timer(self->loop, &self->patience);
    loop_stop_timer(self->loop, &self->nudge);
}

void supervisor_begin(struct supervisor *supervisor, usec_t limit)
{
    stop_clock(supervisor);
    supervisor->clock = (struct timer){.callback = on_limit, .context = supervisor};
    supervisor->patience = (struct timer){.callback = on_patience_over, .context = supervisor};
    supervisor->nudge = (struct timer){.callback = on_nudge_due, .context = supervisor};
    supervisor->pressure = PRESSURE_NONE;
    supervisor->limit = limit;
    supervisor->elapsed = supervisor->interrupted_at = 0;
    supervisor->started = false;
    supervisor_resume(supervisor);
}

void supervisor_note_start(struct supervisor *supervisor)
{
    bool owed = !supervisor->started && supervisor->pressure != PRESSURE_NONE;
    supervisor->started = true;
    if (owed)
        send_interrupt(supervisor);
}

void supervisor_pause(struct supervisor *supervisor)
{
    if (supervisor->pressure == PRESSURE_TIMED_OUT)
        return;
    stop_clock(supervisor);
    supervisor->interrupted_at = 0; /* code that asks for input, like pdb, has responded */
}

void supervisor_resume(struct supervisor *supervisor)
{
    if (supervisor->running_since)
        return;
    supervisor->running_since = units_now();
    usec_t limit = supervisor->limit;
    if (limit)
        loop_start_timer(supervisor->loop, &supervisor->clock,
                         limit > supervisor->elapsed ? limit - supervisor->elapsed : 0);
}

void supervisor_interrupt(struct supervisor *supervisor)
{
    if (supervisor->pressure == PRESSURE_TIMED_OUT || supervisor->pressure == PRESSURE_FORCED)
        return;
    usec_t now = units_now();
    if (supervisor->interrupted_at && now - supervisor->interrupted_at >= INTERRUPT_PATIENCE) {
        supervisor->pressure = PRESSURE_FORCED;
        stop_clock(supervisor);
        interpreter_stop(supervisor->interpreter);
        return;
    }
    supervisor->pressure = PRESSURE_INTERRUPTED;
    supervisor_resume(supervisor);
    send_interrupt(supervisor);
    if (!supervisor->interrupted_at) {
        supervisor->interrupted_at = now;
        loop_start_timer(supervisor->loop, &supervisor->patience, INTERRUPT_PATIENCE);
    }
}

void supervisor_end(struct supervisor *supervisor)
{
    stop_clock(supervisor);
}
