/* A dataset that a layer has rewritten, and that somebody else has rewritten beneath it as well. */
#pragma once

#include "sandbox/layers/scan.h"

/*
 * Their parts need not share a name, so the two versions would be shown and applied as one. This
 * covers each part of the other one with a deletion that is a conflict.
 */
void rewrites_keep_apart(struct scan *scan);
