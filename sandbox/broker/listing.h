/*
 * Folders as a sandbox reads them. Linux lists what a descriptor leads to, so for a folder that is
 * merged or filtered there is a listing: a real folder with an empty entry for each of its own.
 */
#pragma once

#include "sandbox/broker/lookup.h"

/* Returns a descriptor of the folder or of its listing, or a negative errno. */
int listing_open(const struct lookup *lookup, const struct node *folder, bool needs_entries);
bool listing_is_empty(const struct lookup *lookup, const struct node *folder);
