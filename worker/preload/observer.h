/* Notes what any code of the process takes from outside it, by standing in front of libc. */
#pragma once

#include "worker/preload/preload.h"

#define OBSERVER_LOG_SIZE (1 << 20)
#define OBSERVER_MAX_FD 4096

#include <pthread.h>

enum observation {
    OBSERVED_ENTROPY = 1 << 0,
    OBSERVED_CLOCK = 1 << 1,
    OBSERVED_NETWORK = 1 << 2,
    OBSERVED_OVERFLOW = 1 << 3, /* files are missing from the log */
    OBSERVED_SOCKET = 1 << 4,
    OBSERVED_MUTED_WRITE = 1 << 5,
};

/* Python reads and sets it. */
struct observer {
    uint32_t is_on;
    _Atomic uint32_t seen; /* a mask */
    /* Each a run of strings that ends with an empty one: folders that never change, but for... */
    const char *constant, *variable;
    _Atomic uint64_t size;
    /* For each file, a string: how it was used, its size and date before that, and its path. */
    char log[OBSERVER_LOG_SIZE];
    /* By descriptor: the main thread's writes are dropped, since a replay makes them. */
    uint8_t muted[OBSERVER_MAX_FD];
};

EXPORT extern struct observer redoubt_observer;

/* For a Python that has no worker yet. How often any code has asked Linux for random bytes. */
EXPORT uint32_t redoubt_count_draws(void);
/* The same: they log the files outside `constant`. The second returns the size, or -1 if full. */
EXPORT void redoubt_begin_log(const char *constant);
EXPORT int redoubt_end_log(const char **log);

/* For a thread of the worker's own that never ends. */
EXPORT void redoubt_ignore_clock(pthread_t thread);
/* From now on, only the main thread can open a file for writing. */
void observer_confine_threads(void);
/* The inode at the other end, if that descriptor comes from socketpair(). Else 0. */
ino_t observer_find_peer(int fd, ino_t inode);
void observer_note_pair(int one, int other);
