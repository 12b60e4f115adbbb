/* Parameters for a notebook, in the way of papermill: a cell of assignments is added to it. */
#pragma once

#include "kernel/notebook/notebook.h"

/*
 * Appends an assignment to Python source. Unless the value is `raw`, True, False, None and numbers
 * are that; all else is a string.
 */
int parameters_append(struct buffer *source, const char *name, const char *value, bool raw,
                      struct error *error);
/* `cell` gets the text of the new cell, and has to last as long as the notebook. */
int parameters_inject(struct notebook *notebook, struct slice source, struct buffer *cell,
                      struct error *error);
