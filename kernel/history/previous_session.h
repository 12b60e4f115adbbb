/* The keys from before the last clean shutdown, which `%redoubt restore` brings back. */
#pragma once

#include "kernel/history/history.h"

bool previous_session_offers(const struct key *key);
/*
 * For the `names`, with spaces between, or for all if there are none: appends the effects of a note
 * that revives them, and adds to `wanted` the keys that are then to be restored.
 */
void previous_session_take_up(const struct history *history, struct slice names,
                              struct buffer *effects, struct indexes *wanted);
