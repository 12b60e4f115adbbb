/* The messages around an execute_request: reading it, and writing its echo, errors and reply. */
#pragma once

#include "kernel/jupyter/request.h"

bool execute_is(const struct request *request);
/* Fills in the job's own fields. */
int execute_parse(struct request *request, struct error *error);

/* Each appends a JSON object. */

/* The content of execute_input. */
void execute_append_input(const struct request *request, struct buffer *out);
/*
 * An error of the kernel's own, for a request of any type. It serves as the content of the reply
 * and of IOPub's `error`. `reply` is the interpreter's own, if any, whose traceback shows the
 * place.
 */
void execute_append_fault(const struct request *request, const struct kernel_error *fault,
                          struct slice reply, struct buffer *out);
/* The metadata of a reply. `details` is metadata.redoubt; NULL if the request never ran. */
void execute_append_metadata(const struct request *request, const char *status, json_t *details,
                             struct buffer *out);
/* A fault as IOPub has it. */
void execute_append_error(const struct kernel_error *fault, struct slice reply, struct buffer *out);
