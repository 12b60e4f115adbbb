/*
 * The tray: memory that init shares with the worker, so that a burst of printing costs no system
 * calls, and yet a crash loses none of it.
 *
 * Between a RECORD_OPEN_TRAY and a RECORD_CLOSE_TRAY the worker appends text for stdout, which
 * holds no NUL. init passes on what has come, and at the close fills the tray with NULs again.
 * worker/protocol/stdout_shm.py has the same layout.
 */
#pragma once

#include "common/buffer.h"

#define TRAY_SIZE (256 * KIB)
/* How often an open one is looked at. */
#define TRAY_MILLISECONDS 10

enum tray_byte {
    TRAY_TAKEN,   /* set by the worker, and cleared once the text is */
    TRAY_RIVALED, /* cleared by the worker, and set when there is text on fd 1 or 2 */
    TRAY_TEXT,
};

struct tray {
    char *memory; /* NULL if there is none */
    bool is_open;
    uint32_t request;
    size_t passed;
};

/* Returns the descriptor for the worker, or a negative errno. */
int tray_create(struct tray *tray);
void tray_open(struct tray *tray, uint32_t request);
/* Appends what is new as a frame. The end of it may wait for the next call, to keep a line whole.
 */
void tray_pass_on(struct tray *tray, struct buffer *out);
void tray_close(struct tray *tray, struct buffer *out);
void tray_note_rival(struct tray *tray);
