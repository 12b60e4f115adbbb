/* What the user is told about limits, files and hosts: in words, and as metadata. */
#pragma once

#include "sandbox/control/status_report.h"
#include "sandbox/policy/policy.h"

#include <jansson.h>

/* Appends a line that starts with "[redoubt] " for each thing worth saying. */
void notice_append(const struct status_report *status, const struct policy *policy,
                   struct buffer *out);
/* Its two halves. The second is about files that are held or set back. */
void notice_append_warnings(const struct status_report *status, const struct policy *policy,
                            struct buffer *out);
void notice_append_news(const struct status_report *status, struct buffer *headline,
                        struct buffer *out);
/* Whether none of the files that a job has written outlasts the session. */
bool notice_are_files_temporary(const struct status_report *status, const struct policy *policy,
                                bool is_one_file);
/* Sets "held", "limit" and "usage". */
void notice_set_metadata(json_t *metadata, const struct status_report *status, usec_t wall_time);

/* Refusals that the trusted side does not see, and that show only in the text of Python's error. */
enum { CLUE_TOO_LARGE = 1, CLUE_UNREACHABLE = 2, CLUE_NO_PROCESS = 4 };

unsigned notice_find_clues(struct slice text);
void notice_add_causes(struct status_report *status, const struct policy *policy, unsigned clues);
