/* Asks the pools of a working folder for a warm sandbox. */
#pragma once

#include "sandbox/pool/warm.h"

/* Returns false, and has changed nothing, if there is none that fits. */
bool pool_client_take(struct warm *warm, const struct policy *policy, const struct python *python,
                      const struct spec_extras *purpose);
/* Puts the folder that it has mounted in the place of `saved`, with the files of that. */
int pool_client_move_saved(const struct warm *warm, const char *saved, struct error *error);
