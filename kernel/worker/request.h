/* The requests that the worker takes: the first part of a request frame. */
#pragma once

#include "kernel/history/event.h"

/* An execution that takes longer has its values saved, and is covered by a checkpoint. */
#define REQUEST_SLOW (500 * MSEC)

/* What a request says besides its verb. */
struct request_options {
    uint32_t counter; /* what IPython's counter stands at */
    uint32_t serial;  /* the number of events so far; it names the execution's saved values */
    uint32_t from_line, until_line; /* as an execution has them */
    uint64_t save;
    uint64_t file_room; /* for a checkpoint's copies of open files */
    bool saves_first;   /* large values too are saved before the reply */
    bool allow_stdin;
    bool offers;   /* a NameError is to ask whether an earlier session had the name */
    bool heal;     /* names that are missing are needs too */
    bool prints;   /* and so are fingerprints that an undo would compare with */
    bool overlaid; /* the replay overlay is up */
    bool sees_all;
    bool introspects; /* see struct job */
    bool waits;       /* no code is to run until an empty request follows */
    bool forks;       /* large values are not saved or hashed until a request to fork has come */
    bool checkpoint;  /* that request is to make one */
    bool saver;       /* and to leave the saving to another copy */
    bool resumes;     /* the pass runs on a checkpoint's own namespace */
    bool resync;      /* the page's widgets may show what came after that checkpoint */
};

/*
 * Appends one JSON object. `event` may be NULL. The verbs, with their further parts:
 *
 *   a message's type   header, parent, metadata, content and buffers
 *   rerun              the same, the code to run in its place, and the names to leave alone
 *   fork               the real folders; the reply has the pids, or what hinders a checkpoint
 *   glimpse            none; the reply has the names' short values
 *   open               the session's sources and the lost keys; it begins a restore pass
 *   replay, load, skip a step: its code, and effects that say what it gets and gives
 *   detach             the present state and the keys to keep; it notes the open files while the
 *                      replay overlay is up
 *   close              the keys to keep, those that still wait, and those that are lost
 */
void worker_request_append(struct buffer *out, const char *verb, const struct event *event,
                           const struct request_options *options);
