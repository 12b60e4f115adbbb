/* `%redoubt restore`: makes names that are lost, or from before a restart, wait for a restore pass.
 */
#pragma once

#include "kernel/recovery/recovery.h"

/* `names` are the words after it. */
void restore_command_run(struct recovery *self, struct slice names);
