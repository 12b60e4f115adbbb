/* What executions did to files, as the worker has observed it. */
#pragma once

#include "kernel/history/history.h"

/* To a file, or to the network, or by a process. */
bool io_log_has_write(const struct execution *execution);
/* Whether the one has written a file that the other has used, by its name. */
bool io_log_supplies(const struct execution *writer, const struct execution *user);
/* The same, also by way of a process or a listing. */
bool io_log_may_feed(const struct execution *writer, const struct execution *user);
/* Whether it has read what an earlier one has written, with no write to that file between. */
bool io_log_is_source(const struct execution *writer, const struct execution *reader);
/* Whether an undone execution would find its files as it did, and they are as it left them. */
bool io_log_allow_reuse(const struct history *history, uint32_t execution);
/*
 * For a rewind to `first`, a JSON object: the counts of those that `wrote_files` and
 * `wrote_code`, and of the first earlier one whose file they have `overwritten`, or null. Those
 * whose changes to the project `are_taken_back` do not count as having written files.
 */
json_t *io_log_list_leftovers(const struct history *history, uint32_t first, bool are_taken_back);
