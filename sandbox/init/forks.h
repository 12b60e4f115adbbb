/* The forks of the interpreter that are to outlive it. Each is init's child. */
#pragma once

#include "common/frame.h"

#include <sys/types.h>

/* All zeroes is none. Each change is told in a frame that is appended to `out`. */
struct forks {
    pid_t all; /* what stands for every process of the sandbox in a `kill` */
    uint32_t pids[FRAME_MAX_FORKS];
    size_t count;
};

void forks_add(struct forks *self, uint32_t pid, struct buffer *out);
/* For each child that has been reaped. */
void forks_forget(struct forks *self, uint32_t pid, struct buffer *out);
/* It passes over a pid that is no fork's. */
void forks_signal(const struct forks *self, uint32_t pid, int number);
/* Kills every other process of the sandbox. Returns false once none is left, not even a zombie. */
bool forks_kill_others(const struct forks *self);
/* Stops them until a SIGALRM, so that hashing and saving do not slow a take-over. */
void forks_pause(const struct forks *self);
void forks_resume(const struct forks *self);
