/*
 * Takes out of a running sandbox's layer what has been published or held, so that the cost of a
 * survey follows a cell's changes and not the session's. The overlay then shows the outer version.
 */
#pragma once

#include "sandbox/control/status_report.h"
#include "sandbox/layers/scan.h"
#include "sandbox/workspace/overlay.h"

/* What the sandbox is using stays. The survey has to be repeated afterwards. */
void eviction_run(struct survey *survey, const struct overlay *overlay, struct outcome *outcome);
