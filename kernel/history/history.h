/*
 * A session's events in order, and the graph that their effects make: each execution has inputs,
 * which are versions of keys, and makes new versions. It does no I/O, and is a function of the
 * events alone, so reading them from a journal gives it again.
 *
 * Keys, versions and cells are referred to by index. Index 0 of each stands for none.
 */
#pragma once

#include "common/strlist.h"
#include "kernel/history/effects.h"
#include "kernel/history/event.h"
#include "kernel/history/indexes.h"

#include <jansson.h>

/* Beyond this much memory, the session starts its history anew; see history_summarise. */
#define HISTORY_MAX_SIZE (256 * MIB)
#define HISTORY_MAX_UNITS 32
/* That of the fingerprints in a journal of format 1. */
#define HISTORY_OLD_PRINT_SIZE 8

enum key_kind {
    KEY_NAME,
    KEY_RESULT,
    KEY_MODULE, /* there is one of it, so no old version can be made beside the live one */
    KEY_STATE,  /* it is kept by value */
};

struct key {
    char *name;
    enum key_kind kind;
    uint32_t current;              /* 0 if it does not exist */
    uint32_t offered;              /* its version before the last clean shutdown */
    uint64_t group, offered_group; /* the same for keys that share objects; 0 for none */
    uint32_t failed_writer;        /* 1 + the failed execution that last would have bound it */
    uint32_t lost;                 /* the version that says why it could not be restored, or 0 */
    /* Others set these. */
    bool waiting;      /* it exists, but not in the interpreter */
    bool is_half_made; /* it is lost, though this interpreter has replayed its executions */
};

struct version {
    uint32_t key, execution;
    uint32_t previous, next;
    enum effect_tag tag;
    struct slice data;
    bool outdated;        /* its cell has been run again, with another result */
    bool stale;           /* it was made from one that is outdated or stale */
    uint32_t origin;      /* the version that it stands for, if its execution has an origin */
    uint32_t outdated_by; /* 1 + the execution that is that run */
    uint32_t culprit;     /* for EFFECT_LOST: the execution that could not be repeated */
};

/* A key as it was before one change, for undoing that. */
struct undo_record {
    uint32_t key, current, failed_writer, lost;
    bool waiting;
    uint64_t group;
};

struct input {
    uint32_t key, version;
    uint64_t group;
};

/* A key in a file of saved values, or one that the file refers to. */
struct member {
    uint32_t version, unit;
    uint64_t group;
    bool is_anchor;
    bool needs_print; /* unlike those of format 1, it is saved only once it has a fingerprint */
    bool is_broken;   /* it did not load back equal; others set this */
};

struct range {
    uint32_t first, end;
};

#define FOR_RANGE(index, range)                                                                    \
    for (uint32_t index = (range).first; (index) < (range).end; (index)++)

struct execution {
    struct event event; /* it borrows from the bytes */
    struct slice bytes;
    struct range inputs, versions, members, undo_records;
    /* Before the one and from the other lie those that EFFECT_WHOLE_GROUP has not added. */
    uint32_t named_inputs_end, first_named_version;
    uint32_t cell, lacked;
    uint32_t origin; /* 1 + the undone execution whose results and saved values it has, or 0 */
    bool has_serial; /* as none of format 1 has */
    uint32_t serial; /* what the worker knows it by, and names its saved values for */
    uint32_t parent; /* 1 + the latest before it that was not undone then, or 0 */
    uint32_t previous_of_cell; /* its cell's `last` before it */
    /* A cell is cut in two at a `%redoubt` that acts. The lines of those around this part, or 0. */
    uint32_t from_line, until_line;
    struct slice files;          /* see EFFECT_FILES */
    struct slice irreproducible; /* what was seen that a replay cannot get again, or empty */
    bool sees_all, touched_outside, has_accesses, harmless;
    bool looks;           /* all that its code does is to show values */
    bool configures;      /* what it has done to a library may show in any other */
    bool moves_generator; /* it has seeded a random generator, or drawn from one */
    bool is_upload;       /* a note of a file that no cell has written */
    bool is_tied;         /* it has used an open file, a connection or the like */
    /* No restored worker is to run it again: it is slow, or need not do the same. Others set this
     * too. */
    bool is_volatile;
    bool same_state; /* what it changed of the hidden state is none of its code's doing */
    bool undone, outdates, reused;
    bool unrepeatable; /* it crashed or hung when it was replayed, or might wait for a subshell */
    bool stale;
    /* Others set these. */
    bool was_killed;    /* while it was replayed, perhaps from outside */
    bool unhealable;    /* healing it had an effect, which was taken back */
    bool needs_earlier; /* healing it has used what any failed cell before it might have changed */
    bool changed_files; /* those of the project, under its mark */
    uint64_t file_mark; /* see sandbox/control/step.h; 0 if it ran in an earlier kernel */
};

struct cell {
    uint32_t last; /* 1 + its latest execution */
    bool deleted;
};

struct snapshot {
    char *name;
    uint32_t note;            /* the index of the one that took it */
    struct undo_record *keys; /* each as it was then */
    uint32_t key_count;
    struct indexes outdated; /* pairs of a version and its `outdated_by` */
};

struct history {
    struct execution *executions;
    struct key *keys;
    struct version *versions;
    struct input *inputs;
    struct member *members;
    struct cell *cells;
    struct undo_record *undo_records;
    struct snapshot *snapshots; /* oldest first */
    uint32_t count, key_count, version_count, input_count, member_count, cell_count,
        undo_record_count, snapshot_count;
    uint32_t epoch; /* the first execution since the last clean shutdown */
    uint32_t next_count;
    bool has_offers, has_failed_writers, has_stale;
    size_t size;
    json_t *key_index, *cell_index;
};

void history_init(struct history *history);
void history_free(struct history *history);
/* Copies an encoded event in. Returns false if it is none. */
bool history_add(struct history *history, struct slice bytes);
uint32_t history_find_key(const struct history *self, struct slice name);
uint32_t history_find_cell(const struct history *self, struct slice id);
/* The version that an execution has made of a key, if that has no fingerprint. Else 0. */
uint32_t history_find_unhashed(const struct history *self, uint32_t execution, struct slice name);
/* Adds the versions that it has read. */
void history_list_read(const struct history *self, const struct execution *execution,
                       struct indexes *versions);
bool history_reads(const struct history *self, const struct execution *execution, uint32_t key);
/* Adds the names of those keys that are names of the user's. */
void history_list_names(const struct history *self, const struct indexes *keys,
                        struct strlist *names);
/* Whether it ran a cell's code, and to its end or an exception. */
bool history_ran_code(const struct execution *execution);
/* Whether the user knows it by a count, as a client's hidden helpers and callbacks are not. */
bool history_is_numbered(const struct execution *execution);
/* Whether two fingerprints each cover a whole value, and were taken in the same way. */
bool history_can_compare(struct slice one, struct slice other);
/* Whether both have such a fingerprint, and the same. */
bool history_same_value(const struct version *one, const struct version *other);
/*
 * The version itself, or the latest before it that counts as a change. Where no fingerprint tells,
 * that is none of a cell that only looks, and none that a library may have made inside itself.
 */
uint32_t history_last_change(const struct history *self, uint32_t version);
/* The latest execution of its cell, which is itself if the client names no cells. */
uint32_t history_latest_of_cell(const struct history *self, uint32_t execution);
/* Whether its cell has, before `end`. Without ids, only a healing or a refresh shows that. */
bool history_has_run_again(const struct execution *execution, const struct execution *end);
/* Appends effects that make all that exists now, and from which none of it can be restored. */
void history_summarise(const struct history *self, struct buffer *effects);
