/* Takes executions back, or makes them again: first in the history, and then in the worker. */
#pragma once

#include "kernel/context/variables.h"
#include "kernel/planning/redo.h"
#include "kernel/recovery/file_undo.h"
#include "kernel/recovery/recovery.h"

struct undo {
    /* Set by the owner. */
    const struct policy *policy;
    struct history *history;
    struct recovery *recovery;
    struct variables *variables;

    /* The history has had an undo, and the worker... */
    enum {
        UNDO_NONE,
        UNDO_OWED,     /* is still as before it */
        UNDO_SWAPPING, /* is being stopped for that */
    } stage;
    struct redo_stack redo;
    struct file_undo files;
};

/* For `%redoubt undo`: takes back all from that count on, or else the latest change. */
void undo_command(struct undo *self, struct slice count, struct call_result *result);
void undo_redo(struct undo *self, struct call_result *result);
/* After a change, no undo can be reversed. */
void undo_forget_redo(struct undo *self);
/* All from that execution on, without a word. */
void undo_take_back(struct undo *self, uint32_t index);
/* For --on-error rollback: takes back what has just been recorded, but for its files. */
void undo_roll_back(struct undo *self, struct buffer *notice);
/*
 * After a crash in a widget's callback: takes back those since the last checkpoint, which cannot be
 * run again. A drag of a slider so counts as one cell. Returns false if there are none, or a cell.
 */
bool undo_take_back_callbacks(struct undo *self);

/* 1 + the latest cell with that count, or 0. */
uint32_t undo_find_count(const struct history *history, uint32_t count);
/* A rewind or a reuse begins with its files, since its reply depends on whether that works. */
void undo_move_files(struct undo *self, bool rewinds, uint32_t index);
/* Returns the reply, but for its status. */
json_t *undo_rewind_or_reuse(struct undo *self, bool rewinds, uint32_t index, bool has_files);

/* For UNDO_OWED: stops the worker, or has a restore pass bring it in line with the history. */
void undo_carry_out(struct undo *self);
