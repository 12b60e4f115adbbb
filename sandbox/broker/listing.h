/*
 * Folders as a sandbox reads them. Linux lists what a descriptor leads to, so for a folder that is
 * merged or filtered there is a listing: a real folder with an empty entry for each of its own.
 */
#pragma once

#include "sandbox/broker/lookup.h"

/* Returns a descriptor of the folder or of its listing, or a negative errno. */
int listing_open(const struct lookup *lookup, const struct node *folder);
/* Before the caller reads it through the descriptor `number`. Returns 0 or a negative errno. */
int listing_refresh(const struct lookup *lookup, const struct node *folder, int number);
/* After `folder` has been renamed, so that those who are in it or have it open go with it. */
void listing_move(const struct view *view, int folder, const char *from, const char *to);
bool listing_is_empty(const struct lookup *lookup, const struct node *folder);
