/* What cells put out, as a model is to see it: plain text and a few images, in bounded memory. */
#pragma once

#include "kernel/mcp/images.h"
#include "kernel/mcp/truncate.h"

#define OUTPUT_BUFFER_MAX_UPDATES 8

/* All zeroes is an empty one. */
struct output_buffer {
    struct truncated text;
    struct truncated errors; /* apart, so that no amount of text crowds a traceback out */
    struct images images;
    struct buffer open_lines[2]; /* of stdout and stderr, which \r may yet redraw */
    struct buffer latest;        /* the start of the newest line */
    /* The last update_display_data of each display. */
    struct {
        struct buffer id, bundle;
    } updates[OUTPUT_BUFFER_MAX_UPDATES];
    bool clear_owed;
};

/* Takes a message of IOPub. */
void output_buffer_add(struct output_buffer *output, const char *type, struct slice content);
/* Takes an execute_reply, for the help that it pages and for an error that was not published. */
void output_buffer_add_reply(struct output_buffer *self, struct slice reply);
/* Hands all over, to an empty `images`, and leaves it empty. */
void output_buffer_move(struct output_buffer *self, struct buffer *text, struct images *images);
void output_buffer_free(struct output_buffer *self);
