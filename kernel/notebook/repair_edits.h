/* The answer of a repair command. */
#pragma once

#include "common/json/jsontree.h"
#include "kernel/notebook/notebook.h"

/*
 * Makes all of its edits or, if anything is wrong with it, none. For each that changes a cell,
 * `record` gets an item with the cell and both sources, and `changed` is set at that index.
 */
int repair_edits_apply(struct notebook *notebook, struct slice answer, bool *changed,
                       json_t *record, struct error *error);
