/* One attempt at a repair: the request to the command, and the record in the notebook. */
#pragma once

#include "kernel/runner/run_state.h"

/* Has the current cell, which has failed, repaired. Returns 1 if so, and 0 if not. */
int repair_attempt(struct runner *self, struct error *error);
/* Enters the latest repair in the notebook's metadata. */
void repair_conclude(struct runner *self);
