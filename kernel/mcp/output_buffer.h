/* What cells put out, as a model is to see it: plain text and a few images, in bounded memory. */
#pragma once

#include "kernel/mcp/images.h"
#include "kernel/mcp/truncate.h"

#define TRANSCRIPT_MAX_UPDATES 8

/* All zeroes is an empty one. */
struct transcript {
    struct excerpt text;
    struct excerpt errors; /* apart, so that no amount of text crowds a traceback out */
    struct gallery gallery;
    struct buffer open_lines[2]; /* of stdout and stderr, which \r may yet redraw */
    struct buffer latest;        /* the start of the newest line */
    /* The last update_display_data of each display. */
    struct {
        struct buffer id, bundle;
    } updates[TRANSCRIPT_MAX_UPDATES];
    bool clear_owed;
};

/* Takes a message of IOPub. */
void transcript_add(struct transcript *transcript, const char *type, struct slice content);
/* Takes an execute_reply, for the help that it pages and for an error that was not published. */
void transcript_add_reply(struct transcript *transcript, struct slice reply);
/* Hands all over, to an empty `gallery`, and leaves it empty. */
void transcript_move(struct transcript *transcript, struct buffer *text, struct gallery *gallery);
void transcript_free(struct transcript *transcript);
