/* The history as JupyterLab's extension shows it. docs/jupyterlab.md has the schema. */
#pragma once

#include "kernel/history/history.h"

/* An object with "cells", "stale_cells", "lost", "offered", "snapshots" and "can_undo". */
json_t *overview_make(const struct history *history);
/* A JSON string, or NULL if it has no cell. */
json_t *overview_name_cell(const struct execution *execution);
