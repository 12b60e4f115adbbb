/*
 * Tells that nothing has happened in a layer or the real folders behind it, so that a session
 * which has written many files does not pay for a scan of them all with each cell.
 */
#pragma once

#include <stdbool.h>

struct folder_events;

/* Returns NULL where Linux cannot report an overlay's writes. The rest accept NULL. */
struct folder_events *folder_events_new(void);
/* Watches a folder of the layer, and its real counterpart unless that is -1. */
void folder_events_watch(struct folder_events *self, int upper, int lower);
/* Whether anything may have changed since the last call. */
bool folder_events_check(struct folder_events *self);
void folder_events_free(struct folder_events *self);
