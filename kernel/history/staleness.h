/* Which names were made from the old result of a cell that has since been run again. */
#pragma once

#include "kernel/history/history.h"
#include "kernel/history/indexes.h"

/* For history_builder.c, after each event. */
void staleness_update(struct history *history);
/* For history_builder.c, after an execution that had outdated others has been undone. */
void staleness_revise(struct history *history);
void staleness_list_names(const struct history *history, struct strlist *names);
/* Adds the latest execution of each cell that has to be run to bring them up to date, in order. */
void staleness_list_cells(const struct history *history, struct indexes *executions);
