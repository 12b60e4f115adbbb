/* What a tool's call has come to, worded from the kernel's answer. */
#pragma once

#include "kernel/mcp/output_buffer.h"

/* The most of a file that one call reads. */
#define VERDICT_MAX_READ (1 * MIB)

/* All zeroes is an empty one. */
struct verdict {
    bool failed;
    bool verbatim;       /* `text` is a file's, so it gets a block to itself */
    struct buffer text;  /* the output */
    struct buffer state; /* sentences on what became of the state, each after a space */
    struct gallery gallery;
};

#define AUTO_VERDICT CLEANUP(verdict_free)

struct answer {
    struct slice reply;   /* its content */
    struct slice details; /* its metadata.redoubt */
    struct transcript *transcript;
};

void verdict_on_execute(struct verdict *verdict, const struct answer *answer);
void verdict_on_undo(struct verdict *verdict, const struct answer *answer);
void verdict_on_context(struct verdict *verdict, const struct answer *answer);
void verdict_on_read(struct verdict *verdict, const struct answer *answer);
void verdict_on_write(struct verdict *verdict, const struct answer *answer);

/* Appends the members of a tool's result. `news` are lines that go before the output. */
void verdict_append(const struct verdict *verdict, struct slice news, struct buffer *out);
void verdict_free(struct verdict *verdict);
