/* The forks of the interpreter that are to outlive it. Each is init's child. */
#pragma once

#include "common/frame.h"

/* All zeroes is none. Each change is told in a frame that is appended to `out`. */
struct copies {
    uint32_t pids[FRAME_MAX_COPIES];
    size_t count;
};

void copies_add(struct copies *copies, uint32_t pid, struct buffer *out);
/* For each child that has been reaped. */
void copies_forget(struct copies *copies, uint32_t pid, struct buffer *out);
/* It passes over a pid that is no copy's. */
void copies_signal(const struct copies *copies, uint32_t pid, int number);
/* Kills every other process of the sandbox. Returns false once none is left, not even a zombie. */
bool copies_kill_others(const struct copies *copies);
