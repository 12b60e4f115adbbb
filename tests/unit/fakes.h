/* A sandbox, a clock and a journal for a session, which only note what they are asked to do. */
#pragma once

#include "common/json/jsontext.h"
#include "kernel/journal/journal.h"
#include "sandbox/sandbox.h"

#include <string.h>

struct sandbox {
    const struct sandbox_events *events;
    void *context;
    unsigned starts;
    bool is_up, is_told_to_end;
    unsigned sent[FRAME_TYPE_END];
    struct buffer options; /* of the latest request or return */
    uint32_t request;      /* its id */
    enum sandbox_step steps[8];
    size_t step_count;
    struct status_report status;
};

static void fake_start(struct sandbox *self, const struct sandbox_events *events, void *context)
{
    self->events = events;
    self->context = context;
    self->starts++;
    self->is_up = true;
    self->is_told_to_end = false;
    self->step_count = 0;
}

static void fake_send(struct sandbox *self, enum frame_type type, uint32_t request,
                      struct slice payload)
{
    self->sent[type]++;
    if (type != FRAME_REQUEST && type != FRAME_RETURN)
        return;
    struct slice options = payload;
    if (request)
        frame_take_part(&payload, &options);
    buffer_set(&self->options, options);
    self->request = request;
}

static void fake_take_step(struct sandbox *self, enum sandbox_step step,
                           const struct step_options *options)
{
    (void)options;
    self->steps[self->step_count++] = step;
}

static void fake_end(struct sandbox *self, bool in_order, const struct step_options *options)
{
    (void)in_order, (void)options;
    self->is_told_to_end = true;
}

static void fake_exempt(struct sandbox *self, struct slice pids)
{
    (void)self, (void)pids;
}

static void fake_pause(struct sandbox *self, bool paused)
{
    (void)self, (void)paused;
}

static const struct status_report *fake_status(const struct sandbox *self)
{
    return &self->status;
}

static struct status_report fake_take_status(struct sandbox *self)
{
    return self->status;
}

static void fake_free(struct sandbox *self)
{
    buffer_free(&self->options);
}

static uint64_t fake_headroom(void)
{
    return UINT64_MAX;
}

static const struct sandbox_ops FAKE_OPS = {
    fake_start,  fake_send,        fake_exempt, fake_pause, fake_take_step, NULL,
    fake_status, fake_take_status, fake_end,    fake_free,  fake_headroom};

struct fake_clock {
    struct clock clock;
    usec_t now;
    struct timer *timers;
};

static usec_t fake_now(struct clock *clock)
{
    return ((struct fake_clock *)clock)->now;
}

static void fake_stop_timer(struct clock *clock, struct timer *timer)
{
    struct timer **link = &((struct fake_clock *)clock)->timers;
    while (*link && *link != timer)
        link = &(*link)->next;
    if (*link)
        *link = timer->next;
    timer->running = false;
}

static void fake_start_timer(struct clock *clock, struct timer *timer, usec_t delay)
{
    fake_stop_timer(clock, timer);
    struct timer **link = &((struct fake_clock *)clock)->timers;
    timer->deadline = fake_now(clock) + delay;
    while (*link && (*link)->deadline <= timer->deadline)
        link = &(*link)->next;
    timer->next = *link;
    timer->running = true;
    *link = timer;
}

/* Fires the timers that fall due meanwhile. */
static void fake_pass_time(struct fake_clock *self, usec_t time)
{
    usec_t end = self->now + time;
    for (struct timer *timer; (timer = self->timers) && timer->deadline <= end;) {
        self->now = timer->deadline;
        fake_stop_timer(&self->clock, timer);
        timer->callback(timer->context);
    }
    self->now = end;
}

static void fake_flush(struct journal *journal)
{
    journal->written = journal->history.count;
}
