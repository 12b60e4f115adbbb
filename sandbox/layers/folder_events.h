/*
 * Tells that nothing has happened in a layer or the real folders behind it, so that a session
 * which has written many files does not pay for a survey of them all with each cell.
 */
#pragma once

#include <stdbool.h>

struct tripwire;

/* Returns NULL where Linux cannot report an overlay's writes. The rest accept NULL. */
struct tripwire *tripwire_new(void);
/* Watches a folder of the layer, and its real counterpart unless that is -1. */
void tripwire_lay(struct tripwire *tripwire, int inner, int outer);
/* Whether anything may have changed since the last call. */
bool tripwire_check(struct tripwire *tripwire);
void tripwire_free(struct tripwire *tripwire);
