/* What a front end keeps of a kernel's widgets: their state, and what Output widgets capture. */
#pragma once

#include "kernel/client/client.h"

#include <jansson.h>

/* All zeroes is one without widgets. */
struct widgets {
    struct widget *items;
    size_t count, size;
    json_t *index;     /* by comm id */
    size_t *capturing; /* the Output widgets that have been entered, the innermost last */
    size_t depth;
};

/* Takes a comm_open or a comm_msg. */
void widgets_take_comm(struct widgets *self, const struct client_message *message);
/* Gives any other message to the Output widget that captures it. Returns false if none does. */
bool widgets_capture(struct widgets *self, const struct client_message *message);
/* Ends all capturing, and tells the kernel what has been captured. */
void widgets_end_cell(struct widgets *self, struct client *client);
/* Appends the value of a notebook's `metadata.widgets`. */
void widgets_append_state(const struct widgets *self, struct buffer *out);
void widgets_free(struct widgets *self);
