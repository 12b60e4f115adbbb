/* A notebook of nbformat 4. It is kept as text, so what is not changed is written as it was. */
#pragma once

#include "common/error.h"
#include "kernel/notebook/outputs.h"

#define NOTEBOOK_MAX_SIZE (512 * MIB)
#define NOTEBOOK_MAX_CELLS 100000

struct notebook_cell {
    struct slice text; /* its object, as it was read */
    struct slice tags;
    struct buffer source;
    bool is_code, edited;
    /* Of this run. The outputs are written only if it has a count. */
    uint32_t count;
    struct outputs outputs;
};

/* All zeroes is one to parse into. It borrows from the text, and from that of inserted cells. */
struct notebook {
    struct slice text;
    struct buffer metadata;
    uint64_t minor;
    struct notebook_cell *cells;
    size_t count;
};

/* The error goes on from "FILE: ". */
int notebook_parse(struct notebook *self, struct slice text, struct error *error);
/* `text` is the JSON object of a cell. */
int notebook_insert(struct notebook *self, size_t index, struct slice text, struct error *error);
void notebook_remove(struct notebook *self, size_t index);
/* Removes the error cells and the record of a run by papermill. */
void notebook_forget_papermill(struct notebook *self);
bool notebook_has_tag(const struct notebook_cell *cell, const char *tag);
/* Whether it has code, and is not to be skipped. */
bool notebook_runs(const struct notebook_cell *cell);
/* Appends the whole file, with what nbformat demands and the input lacked. */
void notebook_append(const struct notebook *self, struct buffer *out);
void notebook_free(struct notebook *self);
