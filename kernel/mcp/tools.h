/* The tools: their schemas, and the request to a kernel that each call becomes. */
#pragma once

#include "common/error.h"
#include "kernel/mcp/tool_result.h"

#define TOOL_MAX_PARAMETERS 5

struct parameter {
    const char *name;
    enum {
        PARAMETER_STRING,
        PARAMETER_NAME,
        PARAMETER_SECONDS,
        PARAMETER_COUNT,
        PARAMETER_ENCODING
    } kind;
    bool required;
    const char *help;
    uint64_t least, most; /* of a count */
};

struct tool {
    const char *name, *help;
    struct parameter parameters[TOOL_MAX_PARAMETERS + 1];
    bool read_only;
    bool overtakes;      /* the kernel answers it beside a running cell */
    bool forks;          /* its reply has the ids of forks, which become sessions */
    const char *request; /* its message type; NULL for the one that ends a session */
    /* Fills in the JSON objects of that message, from arguments that have been checked. */
    void (*compose)(struct slice arguments, struct buffer *metadata, struct buffer *content);
    void (*judge)(struct tool_result *result, const struct answer *answer);
};

/* `name` is a JSON string. Returns NULL if there is none. */
const struct tool *tools_find(struct slice name);
/* `arguments` is a JSON object, or empty. */
int tools_check(const struct tool *tool, struct slice arguments, struct error *error);
/* The array that tools/list returns. */
json_t *tools_list(void);
