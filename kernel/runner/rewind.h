/* After a repair: the least work that gives what a clean run of the notebook would. */
#pragma once

#include "kernel/runner/run_state.h"

/* Goes back to before the first cell that has `changed`, or to before the current one. */
int rewind_after_repair(struct runner *self, const bool *changed, struct error *error);
/* Takes over the rewound results of the current cell. Returns 1 if so, and 0 if it has to run. */
int rewind_reuse(struct runner *self, struct error *error);
/* Before the current cell runs again, or is passed over. */
void rewind_supersede(struct runner *self);
/* Acts on a doubt: goes back to the top, in a new kernel. */
int rewind_restart(struct runner *self, struct error *error);
/* What about a cell keeps a rewound session from being as good as a new one, or NULL. */
const char *rewind_find_hazard(struct runner *self, size_t index, bool has_just_run);
