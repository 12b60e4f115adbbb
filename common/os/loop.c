#include "common/os/loop.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/times.h>
#include <unistd.h>

/* While timers run, a turn that takes longer without working shows a stop or a freeze. */
#define MAX_WAIT (500 * MSEC)
#define MAX_TURN (2 * MAX_WAIT)

struct loop {
    struct clock clock; /* first, so that it leads back to the loop */
    int epoll;
    bool quit;
    struct timer *timers; /* soonest first */
    bool (*poll)(void *context);
    void *poll_context;
};

static usec_t tell_time(struct clock *clock)
{
    (void)clock;
    return units_now();
}

static void start_timer(struct clock *clock, struct timer *timer, usec_t delay)
{
    loop_start_timer((struct loop *)clock, timer, delay);
}

static void stop_timer(struct clock *clock, struct timer *timer)
{
    loop_stop_timer((struct loop *)clock, timer);
}

struct clock *loop_clock(struct loop *loop)
{
    return &loop->clock;
}

struct loop *loop_new(struct error *error)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0) {
        error_errno(error, "cannot create the event loop");
        return NULL;
    }
    struct loop *loop = alloc_zeroed(sizeof *loop);
    *loop = (struct loop){.clock = {tell_time, start_timer, stop_timer}, .epoll = epoll};
    return loop;
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    close(loop->epoll);
    free(loop);
}

void loop_quit(struct loop *loop)
{
    loop->quit = true;
}

void loop_before_wait(struct loop *loop, bool (*poll)(void *context), void *context)
{
    loop->poll = poll;
    loop->poll_context = context;
}

void loop_watch(struct loop *loop, struct watch *watch, int fd, uint32_t events)
{
    if (events == watch->events)
        return;
    int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(loop->epoll, operation, fd, &event) < 0) {
        /* With an open descriptor, only the kernel running out of memory gets here. */
        log_line("cannot watch a descriptor: %s", strerror(errno));
        abort();
    }
    watch->fd = fd;
    watch->events = events;
}

bool loop_can_watch(int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    return S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(fd);
}

void loop_stop_timer(struct loop *loop, struct timer *timer)
{
    for (struct timer **link = &loop->timers; *link; link = &(*link)->next) {
        if (*link == timer) {
            *link = timer->next;
            break;
        }
    }
    timer->running = false;
}

void loop_start_timer(struct loop *loop, struct timer *timer, usec_t delay)
{
    loop_stop_timer(loop, timer);
    timer->started = units_now();
    timer->deadline = timer->started + delay;
    timer->running = true;
    struct timer **link = &loop->timers;
    while (*link && (*link)->deadline <= timer->deadline)
        link = &(*link)->next;
    timer->next = *link;
    *link = timer;
}

/* Milliseconds until the next timer, rounded up, or -1 if there is none. */
static int time_to_wait(const struct loop *loop)
{
    if (!loop->timers)
        return -1;
    usec_t now = units_now();
    if (loop->timers->deadline <= now)
        return 0;
    return (int)((LESSER(loop->timers->deadline - now, MAX_WAIT) + MSEC - 1) / MSEC);
}

static void take_turn(struct loop *loop)
{
    bool more = loop->poll && loop->poll(loop->poll_context);
    int wait = time_to_wait(loop);
    struct epoll_event event;
    if (loop->quit)
        return;
    if (wait == 0) {
        struct timer *timer = loop->timers;
        loop_stop_timer(loop, timer);
        timer->callback(timer->context);
    } else if (epoll_wait(loop->epoll, &event, 1, more ? 0 : wait) == 1) {
        struct watch *watch = event.data.ptr;
        watch->callback(watch->context);
    }
}

/* The processor time of this process, and of the children that it has waited for. */
static usec_t measure_work(void)
{
    struct tms used;
    times(&used);
    clock_t ticks = used.tms_utime + used.tms_stime + used.tms_cutime + used.tms_cstime;
    return (usec_t)ticks * SECOND / (usec_t)sysconf(_SC_CLK_TCK);
}

/* Those that were running when the process was stopped for `pause`, which has just ended. */
static void postpone_timers(struct loop *loop, usec_t pause)
{
    usec_t now = units_now();
    struct timer *rest = loop->timers;
    loop->timers = NULL;
    for (struct timer *timer; (timer = rest);) {
        rest = timer->next;
        usec_t deadline = timer->deadline + (now - timer->started > pause / 2 ? pause : 0);
        loop_start_timer(loop, timer, deadline - LESSER(deadline, now));
    }
}

void loop_run(struct loop *loop)
{
    loop->quit = false;
    while (!loop->quit) {
        usec_t start = units_now();
        bool has_timers = loop->timers;
        usec_t before = has_timers ? measure_work() : 0;
        take_turn(loop);
        usec_t time = units_now() - start;
        usec_t work = has_timers && time > MAX_TURN ? measure_work() - before : time;
        if (time > work + MAX_TURN)
            postpone_timers(loop, time - work);
    }
}

int loop_open_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

int loop_take_signal(int fd)
{
    struct signalfd_siginfo signal;
    return read(fd, &signal, sizeof signal) == sizeof signal ? (int)signal.ssi_signo : 0;
}
