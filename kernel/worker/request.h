/* What the kernel tells the worker: requests, and the results of calls. See common/protocol.h. */
#pragma once

#include "kernel/history/event.h"

/* An execution that takes longer has its values saved, and is covered by a checkpoint. */
#define REQUEST_SLOW (500 * MSEC)

/* All zeroes is an empty text. */
struct call_result {
    enum { RESULT_TEXT, RESULT_SVG, RESULT_ERROR } kind;
    struct buffer text;
};

/* Those of a request, besides what it is to do. */
struct request_options {
    uint32_t counter; /* what IPython's counter stands at */
    uint32_t serial;  /* the number of events so far; it names the execution's saved values */
    uint32_t from_line, until_line; /* as an execution has them */
    uint64_t save;
    uint64_t file_room; /* for a checkpoint's copies of open files */
    bool saves_first;   /* large values too are saved before the reply */
    bool allow_stdin;
    bool offers;   /* a NameError is to ask whether an earlier session had the name */
    bool heal;     /* names that are missing are to be reported with those that wait */
    bool hashes;   /* and so are fingerprints that an undo would compare with */
    bool overlaid; /* the replay overlay is up */
    bool sees_all;
    bool shows_result; /* a rerun, which is else silent; it still keeps none */
    bool introspects;  /* see struct job */
    bool waits;        /* no code is to run until a FRAME_PROCEED */
    bool forks;        /* large values are not saved or hashed until a request to fork has come */
    bool checkpoint;   /* that request is to make one */
    bool saver;        /* and to leave the saving to another fork */
    bool holds;        /* and to make a CALL_HOLD once the checkpoint is there */
    bool dump;         /* it is to write a dump during such a call, in place of a checkpoint */
    bool resumes;      /* the pass runs on a checkpoint's own namespace */
    bool resync;       /* the page's widgets may show what came after that checkpoint */
    bool listens;      /* requests are to be read while the cell runs */
    bool beside;       /* it is to run beside a cell, or else be passed over */
    bool on_loop;      /* and not in a thread */
    /* For a cell that goes on after a CALL_COMMAND. */
    struct slice command;
    const struct call_result *result;
};

/* All but `verb` may be left out. */
struct worker_request {
    const char *verb;
    struct request_options options;
    const struct event *event; /* the execution that it is to run */
    struct slice code, effects;
    struct slice message; /* parts */
};

/* Appends the payload of its frame. */
void worker_request_append(struct buffer *out, const struct worker_request *request);
void call_result_append(struct buffer *out, const struct call_result *result);
/* Makes it an error, whose text the caller then appends to the buffer that this returns. */
struct buffer *call_result_fail(struct call_result *result);
