/* The comms that are open, so that they can be listed, and closed when their interpreter dies. */
#pragma once

#include "kernel/jupyter/iopub.h"

/* A comm beyond either works, but is not listed or closed here. */
#define COMMS_MAX_COUNT 100000
#define COMMS_MAX_NAME_SIZE 1024

struct comms;

struct comms *comms_new(void);
void comms_free(struct comms *comms);
/* Takes note of a message in either direction, if it opens or closes a comm. */
void comms_observe(struct comms *comms, const char *type, struct slice content);
/* Appends the content of the reply to a comm_info_request. */
void comms_append_info(const struct comms *comms, struct slice request, struct buffer *reply);
/* `kept` is a JSON array of the ids that stay open. */
void comms_close_others(struct comms *comms, struct slice kept, struct iopub *iopub,
                        struct slice parent);
