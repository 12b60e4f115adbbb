/*
 * Takes out of a running sandbox's layer what has been published or held, so that the cost of a
 * scan follows a cell's changes and not the session's. The overlay then shows the lower version.
 */
#pragma once

#include "sandbox/control/status_report.h"
#include "sandbox/layers/scan.h"
#include "sandbox/workspace/overlay.h"

/* What the sandbox is using stays. The scan has to be repeated afterwards. */
void eviction_run(struct scan *scan, const struct overlay *overlay, struct status_report *status);
