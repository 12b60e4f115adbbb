#include "sandbox/limits/poller.h"

#include <pthread.h>

/* A slow check, as over many files, is followed by a rest of this many times its length. */
#define REST_FACTOR 3
/* Not while the sandbox is still being built. */
#define FIRST_REST (5 * MSEC)

struct poller {
    usec_t (*check)(void *context);
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
};

static void *run(void *context)
{
    struct poller *self = context;
    pthread_mutex_lock(&self->lock);
    for (usec_t next = units_now() + FIRST_REST; !self->stopping;) {
        struct timespec until = {(time_t)(next / SECOND), (long)(next % SECOND * 1000)};
        if (pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC, &until) !=
            ETIMEDOUT)
            continue;
        usec_t start = units_now();
        usec_t rest = self->check(self->context);
        usec_t end = units_now();
        next = end + GREATER(rest, REST_FACTOR * (end - start));
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

struct poller *poller_start(usec_t (*check)(void *context), void *context)
{
    struct poller *self = alloc_zeroed(sizeof *self);
    *self = (struct poller){.check = check,
                            .context = context,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    if ((errno = pthread_create(&self->thread, NULL, run, self)))
        alloc_free_at(&self);
    return self;
}

void poller_hold(struct poller *self, bool held)
{
    if (self)
        (held ? pthread_mutex_lock : pthread_mutex_unlock)(&self->lock);
}

void poller_stop(struct poller *self)
{
    if (!self)
        return;
    poller_hold(self, true);
    self->stopping = true;
    pthread_cond_signal(&self->changed);
    poller_hold(self, false);
    pthread_join(self->thread, NULL);
    free(self);
}
