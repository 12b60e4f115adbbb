#include "kernel/worker/timeout.h"

/* A second interrupt kills only this long after the first, so that a double click does not. */
#define INTERRUPT_PATIENCE (1 * SECOND)
#define NUDGES 10

static void start(struct timeout *self, struct timer *timer, usec_t delay)
{
    self->process->clock->start(self->process->clock, timer, delay);
}

static void on_nudge_due(void *context)
{
    struct timeout *self = context;
    process_send(self->process, FRAME_NUDGE, 0);
    if (--self->nudges_left)
        start(self, &self->nudge, INTERRUPT_PATIENCE / NUDGES);
}

static void send_interrupt(struct timeout *self)
{
    if (!self->started)
        return;
    process_send(self->process, FRAME_INTERRUPT, 0);
    self->nudges_left = NUDGES;
    start(self, &self->nudge, INTERRUPT_PATIENCE / NUDGES);
}

static void on_limit(void *context)
{
    struct timeout *self = context;
    self->pressure = PRESSURE_TIMED_OUT;
    send_interrupt(self);
    start(self, &self->patience, TIMEOUT_GRACE);
}

static void on_patience_over(void *context)
{
    struct timeout *self = context;
    if (self->pressure == PRESSURE_TIMED_OUT)
        process_stop(self->process);
    else
        self->on_unresponsive(self->context);
}

static void stop_clock(struct timeout *self)
{
    struct clock *clock = self->process->clock;
    usec_t now = clock->now(clock);
    /* The timer knows of any time for which the kernel was stopped. */
    usec_t left = self->expiry.deadline - LESSER(self->expiry.deadline, now);
    if (self->expiry.running)
        self->elapsed = self->limit - LESSER(left, self->limit);
    else if (self->running_since)
        self->elapsed += now - self->running_since;
    self->running_since = 0;
    clock->stop(clock, &self->expiry);
    clock->stop(clock, &self->patience);
    clock->stop(clock, &self->nudge);
}

void timeout_begin(struct timeout *self, usec_t limit)
{
    stop_clock(self);
    self->expiry = (struct timer){.callback = on_limit, .context = self};
    self->patience = (struct timer){.callback = on_patience_over, .context = self};
    self->nudge = (struct timer){.callback = on_nudge_due, .context = self};
    self->pressure = PRESSURE_NONE;
    self->limit = limit;
    self->elapsed = self->interrupted_at = 0;
    self->started = false;
    timeout_resume(self);
}

void timeout_note_start(struct timeout *self)
{
    bool owed = !self->started && self->pressure != PRESSURE_NONE;
    self->started = true;
    if (owed)
        send_interrupt(self);
}

void timeout_pause(struct timeout *self)
{
    if (self->pressure == PRESSURE_TIMED_OUT)
        return;
    stop_clock(self);
    self->interrupted_at = 0; /* code that asks for input, like pdb, has responded */
}

void timeout_resume(struct timeout *self)
{
    if (self->running_since)
        return;
    self->running_since = self->process->clock->now(self->process->clock);
    usec_t limit = self->limit;
    if (limit)
        start(self, &self->expiry, limit > self->elapsed ? limit - self->elapsed : 0);
}

void timeout_interrupt(struct timeout *self)
{
    if (self->pressure == PRESSURE_TIMED_OUT || self->pressure == PRESSURE_FORCED)
        return;
    usec_t now = self->process->clock->now(self->process->clock);
    if (self->interrupted_at && now - self->interrupted_at >= INTERRUPT_PATIENCE) {
        self->pressure = PRESSURE_FORCED;
        stop_clock(self);
        process_stop(self->process);
        return;
    }
    self->pressure = PRESSURE_INTERRUPTED;
    timeout_resume(self);
    send_interrupt(self);
    if (!self->interrupted_at) {
        self->interrupted_at = now;
        start(self, &self->patience, INTERRUPT_PATIENCE);
    }
}

void timeout_end(struct timeout *self)
{
    stop_clock(self);
}
