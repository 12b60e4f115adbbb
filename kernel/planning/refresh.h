/* Which cells `%redoubt refresh` can re-run so that it gives what running them in order gives. */
#pragma once

#include "kernel/history/history.h"

/*
 * Adds the executions to re-run, in order, and to `blocked` those that use a name, a file, a
 * setting or a seeded generator which is no longer as they would find it.
 */
void refresh_plan(const struct history *history, struct indexes *reruns, struct indexes *blocked);
/* Adds the names that one of the `reruns` must leave alone, since a later cell has bound them. */
void refresh_list_kept(const struct history *history, const struct indexes *reruns,
                       uint32_t execution, struct indexes *keys);
