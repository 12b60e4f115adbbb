/*
 * The shared buffer: memory that init shares with the worker, so that a burst of printing costs no
 * system calls, and yet a crash loses none of it.
 *
 * Between a RECORD_OPEN_SHM and a RECORD_CLOSE_SHM the worker appends text for stdout, which
 * holds no NUL. init passes on what has come, and at the close fills the shared buffer with NULs
 * again. worker/protocol/stdout_shm.py has the same layout.
 */
#pragma once

#include "common/buffer.h"

#define STDOUT_SHM_SIZE (256 * KIB)
/* How often an open one is looked at. */
#define STDOUT_SHM_MILLISECONDS 10

enum stdout_shm_byte {
    STDOUT_SHM_TAKEN,   /* set by the worker, and cleared once the text is */
    STDOUT_SHM_RIVALED, /* cleared by the worker, and set when there is text on fd 1 or 2 */
    STDOUT_SHM_TEXT,
};

struct stdout_shm {
    char *memory; /* NULL if there is none */
    bool is_open;
    uint32_t request;
    size_t passed;
};

/* Returns the descriptor for the worker, or a negative errno. */
int stdout_shm_create(struct stdout_shm *shm);
void stdout_shm_open(struct stdout_shm *shm, uint32_t request);
/* Appends what is new as a frame. The end of it may wait for the next call, to keep a line whole.
 */
void stdout_shm_pass_on(struct stdout_shm *shm, struct buffer *out);
void stdout_shm_close(struct stdout_shm *shm, struct buffer *out);
void stdout_shm_note_rival(struct stdout_shm *shm);
