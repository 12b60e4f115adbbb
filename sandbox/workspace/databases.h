/* Brings a sandbox's copy of an SQLite database up to date, also beneath an open connection. */
#pragma once

#include "sandbox/layers/scan.h"
#include "sandbox/policy/spec.h"
#include "sandbox/workspace/overlay.h"

/*
 * Returns false if `change` is neither a database nor one of its logs. Else it deals with them all
 * together, and adds those that it has taken out of the layer to `evicted`.
 */
bool databases_follow(struct scan *scan, const struct spec *spec, const struct overlay *overlay,
                      const struct change *change, struct strlist *evicted);
