/*
 * The event loop: descriptors and timers on one thread.
 *
 * Watches and timers live inside their owners, who stop them before freeing them. One callback
 * runs per turn, so a callback may stop or free any other.
 */
#pragma once

#include "common/clock.h"

#include <stdbool.h>

struct loop;
typedef void loop_callback(void *context);

struct watch {
    loop_callback *callback;
    void *context;
    /* The loop's own. */
    int fd;
    uint32_t events;
};

struct loop *loop_new(struct error *error);
void loop_free(struct loop *loop);
struct clock *loop_clock(struct loop *loop);
/* Runs until loop_quit. */
void loop_run(struct loop *loop);
void loop_quit(struct loop *loop);
/* `poll` runs before each wait, for edge-triggered sources. It returns true if more work waits. */
void loop_before_wait(struct loop *loop, bool (*poll)(void *context), void *context);

/* Sets the epoll events to wait for on `fd`. None stops the watch. */
void loop_watch(struct loop *loop, struct watch *watch, int fd, uint32_t events);
/* Whether `fd` can make a reader wait. epoll refuses the others, which are files. */
bool loop_can_watch(int fd);
/* Fires once. Starting a running timer moves it. Time for which the process is stopped does not
 * count. */
void loop_start_timer(struct loop *loop, struct timer *timer, usec_t delay);
void loop_stop_timer(struct loop *loop, struct timer *timer);

/* A signalfd for SIGINT, SIGTERM and SIGHUP. Call it before any thread starts: it blocks them. */
int loop_open_signals(void);
/* The number of the next signal on that, or 0 if none waits. */
int loop_take_signal(int fd);
