#include "sandbox/limits/poller.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* A slow round, as over many files, is followed by a rest of this many times its length. */
#define REST_FACTOR 3
/* Not while the sandbox is still being built. */
#define FIRST_REST (5 * MSEC)

struct patrol {
    usec_t (*round)(void *context);
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t news;
    bool stopping, resting;
};

static void *run(void *context)
{
    struct patrol *self = context;
    pthread_mutex_lock(&self->lock);
    for (usec_t next = units_now() + FIRST_REST; !self->stopping;) {
        struct timespec until = {(time_t)(next / SECOND), (long)(next % SECOND * 1000)};
        int cause = self->resting
                        ? pthread_cond_wait(&self->news, &self->lock)
                        : pthread_cond_clockwait(&self->news, &self->lock, CLOCK_MONOTONIC, &until);
        if (cause != ETIMEDOUT)
            continue;
        usec_t start = units_now();
        usec_t rest = self->round(self->context);
        usec_t end = units_now();
        next = end + GREATER(rest, REST_FACTOR * (end - start));
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

struct patrol *patrol_start(usec_t (*round)(void *context), void *context)
{
    struct patrol *self = alloc_zeroed(sizeof *self);
    *self = (struct patrol){.round = round,
                            .context = context,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .news = PTHREAD_COND_INITIALIZER};
    if ((errno = pthread_create(&self->thread, NULL, run, self)))
        alloc_free_at(&self);
    return self;
}

void patrol_hold(struct patrol *patrol, bool held)
{
    if (patrol)
        (held ? pthread_mutex_lock : pthread_mutex_unlock)(&patrol->lock);
}

void patrol_rest(struct patrol *patrol, bool resting)
{
    if (!patrol)
        return;
    patrol_hold(patrol, true);
    if (patrol->resting && !resting)
        pthread_cond_signal(&patrol->news);
    patrol->resting = resting;
    patrol_hold(patrol, false);
}

void patrol_stop(struct patrol *patrol)
{
    if (!patrol)
        return;
    patrol_hold(patrol, true);
    patrol->stopping = true;
    pthread_cond_signal(&patrol->news);
    patrol_hold(patrol, false);
    pthread_join(patrol->thread, NULL);
    free(patrol);
}
