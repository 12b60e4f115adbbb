/* What the user is told about limits, files and hosts: in words, and as metadata. */
#pragma once

#include "sandbox/outcome.h"
#include "sandbox/policy.h"

#include <jansson.h>

/* Appends a line that starts with "[redoubt] " for each thing worth saying. */
void notice_append(const struct outcome *outcome, const struct policy *policy, struct buffer *out);
/* Sets "held", "limit" and "usage". */
void notice_set_metadata(json_t *metadata, const struct outcome *outcome, usec_t wall_time);
/* Whether an error's text is Python's for a file that has reached its size limit. */
bool notice_is_file_too_large(struct slice text);
/* Adds the limit that is behind such an error. */
void notice_blame_write(struct outcome *outcome, const struct policy *policy);
/* A JSON string of any bytes. */
json_t *notice_string(struct slice bytes);
