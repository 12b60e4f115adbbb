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

void timeout_begin(struct timeout *timeout, usec_t limit)
{
    stop_clock(timeout);
    timeout->expiry = (struct timer){.callback = on_limit, .context = timeout};
    timeout->patience = (struct timer){.callback = on_patience_over, .context = timeout};
    timeout->nudge = (struct timer){.callback = on_nudge_due, .context = timeout};
    timeout->pressure = PRESSURE_NONE;
    timeout->limit = limit;
    timeout->elapsed = timeout->interrupted_at = 0;
    timeout->started = false;
    timeout_resume(timeout);
}

void timeout_note_start(struct timeout *timeout)
{
    bool owed = !timeout->started && timeout->pressure != PRESSURE_NONE;
    timeout->started = true;
    if (owed)
        send_interrupt(timeout);
}

void timeout_pause(struct timeout *timeout)
{
    if (timeout->pressure == PRESSURE_TIMED_OUT)
        return;
    stop_clock(timeout);
    timeout->interrupted_at = 0; /* code that asks for input, like pdb, has responded */
}

void timeout_resume(struct timeout *timeout)
{
    if (timeout->running_since)
        return;
    timeout->running_since = timeout->process->clock->now(timeout->process->clock);
    usec_t limit = timeout->limit;
    if (limit)
        start(timeout, &timeout->expiry, limit > timeout->elapsed ? limit - timeout->elapsed : 0);
}

void timeout_interrupt(struct timeout *timeout)
{
    if (timeout->pressure == PRESSURE_TIMED_OUT || timeout->pressure == PRESSURE_FORCED)
        return;
    usec_t now = timeout->process->clock->now(timeout->process->clock);
    if (timeout->interrupted_at && now - timeout->interrupted_at >= INTERRUPT_PATIENCE) {
        timeout->pressure = PRESSURE_FORCED;
        stop_clock(timeout);
        process_stop(timeout->process);
        return;
    }
    timeout->pressure = PRESSURE_INTERRUPTED;
    timeout_resume(timeout);
    send_interrupt(timeout);
    if (!timeout->interrupted_at) {
        timeout->interrupted_at = now;
        start(timeout, &timeout->patience, INTERRUPT_PATIENCE);
    }
}

void timeout_end(struct timeout *timeout)
{
    stop_clock(timeout);
}
