/* Starts programs. */
#pragma once

#include <spawn.h>

/* In place of a descriptor. */
#define SPAWN_KEEP 0
#define SPAWN_NULL (-1)

struct spawn {
    char *const *argv;
    /* What it gets as each descriptor. With the last two, it gets no others. */
    int fds[5];
    /* POSIX_SPAWN_*. With SETSIGMASK no signal is blocked, and with SETSIGDEF none is ignored. */
    short flags;
    const char *program; /* if it is not argv[0]; PATH is searched for either */
    char *const *env;    /* if it is not the caller's */
};

/* Returns its pid, or -1 with errno set. */
pid_t spawn_start(const struct spawn *spawn);
/* Returns the wait status, or -1. */
int spawn_wait(pid_t pid);
