#include "sandbox/limits/patrol.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* A slow round, as over many files, is followed by a rest of this many times its length. */
#define REST_FACTOR 3

struct patrol {
    usec_t (*round)(void *context);
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stop;
    bool stopping;
};

static void *run(void *context)
{
    struct patrol *self = context;
    pthread_mutex_lock(&self->lock);
    for (usec_t next = 0; !self->stopping;) {
        struct timespec until = {(time_t)(next / SECOND), (long)(next % SECOND * 1000)};
        if (pthread_cond_clockwait(&self->stop, &self->lock, CLOCK_MONOTONIC, &until) != ETIMEDOUT)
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
                            .stop = PTHREAD_COND_INITIALIZER};
    if ((errno = pthread_create(&self->thread, NULL, run, self)))
        alloc_free_at(&self);
    return self;
}

void patrol_hold(struct patrol *patrol, bool held)
{
    if (patrol)
        (held ? pthread_mutex_lock : pthread_mutex_unlock)(&patrol->lock);
}

void patrol_stop(struct patrol *patrol)
{
    if (!patrol)
        return;
    patrol_hold(patrol, true);
    patrol->stopping = true;
    pthread_cond_signal(&patrol->stop);
    patrol_hold(patrol, false);
    pthread_join(patrol->thread, NULL);
    free(patrol);
}
