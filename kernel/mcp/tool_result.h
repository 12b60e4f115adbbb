/* What a tool's call has come to, worded from the kernel's answer. */
#pragma once

#include "kernel/mcp/output_buffer.h"

/* The most of a file that one call reads. */
#define TOOL_RESULT_MAX_READ (1 * MIB)

/* All zeroes is an empty one. */
struct tool_result {
    bool failed;
    bool verbatim;       /* `text` is a file's, so it gets a block to itself */
    struct buffer text;  /* the output */
    struct buffer state; /* sentences on what became of the state, each after a space */
    struct images images;
};

#define AUTO_TOOL_RESULT CLEANUP(tool_result_free) struct tool_result

struct answer {
    struct slice reply;   /* its content */
    struct slice details; /* its metadata.redoubt */
    struct output_buffer *output;
    bool has_timeout; /* the call has set its own */
};

void tool_result_on_execute(struct tool_result *self, const struct answer *answer);
void tool_result_on_shell(struct tool_result *self, const struct answer *answer);
void tool_result_on_undo(struct tool_result *self, const struct answer *answer);
void tool_result_on_magic(struct tool_result *self, const struct answer *answer);
void tool_result_on_fork(struct tool_result *self, const struct answer *answer);
void tool_result_on_context(struct tool_result *self, const struct answer *answer);
void tool_result_on_read(struct tool_result *self, const struct answer *answer);
void tool_result_on_write(struct tool_result *self, const struct answer *answer);

/* The result of a tools/call. */
json_t *tool_result_encode(const struct tool_result *self, struct slice notices);
void tool_result_free(struct tool_result *self);
