/* What a cell depends on besides names: files, the process's settings and its random generators. */
#pragma once

#include "kernel/history/history.h"

/* Adds the other executions that have written a file, or last changed a setting, that it uses. */
void external_inputs_list_changers(const struct history *history, const struct execution *execution,
                                   struct indexes *executions);
/* Whether it has seeded the generator with that key, or also whether it has drawn from it. */
bool external_inputs_has_seeded(const struct execution *execution, const char *generator);
bool external_inputs_has_moved(const struct execution *execution, const char *generator);
/* Whether the one has changed a module, a setting, a seed or a listing that the other uses. */
bool external_inputs_has_set(const struct history *history, const struct execution *setter,
                             const struct execution *user);
