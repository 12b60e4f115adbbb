/* JSON-RPC as MCP has it on stdio: one message a line. No I/O is done here. */
#pragma once

#include "common/json/jsontree.h"

#define RPC_MAX_LINE (16 * MIB)

enum rpc_code {
    RPC_OK = 0,
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_UNAVAILABLE = -32000,
    RPC_BAD_VERSION = -32022,
};

/* The slices are JSON, and last until the next message is taken. */
struct rpc_message {
    enum rpc_code code;  /* if it is not RPC_OK, the line is to be answered with that */
    const char *problem; /* and this */
    struct slice id;     /* empty for a notification, or where none could be read */
    struct slice method, params;
    struct slice batch; /* if the line is an array, which has a `problem` too: its items */
};

/* All zeroes is a new one. */
struct rpc_reader {
    /* Of a line that is too long, only the outermost level is kept, for its id. */
    struct buffer line;
    bool oversized, handed_out;
    enum { RPC_OUTSIDE, RPC_IN_STRING, RPC_IN_ESCAPE } place;
    size_t depth;
};

/* Moves `bytes` up to the end of the next message. Returns false if they run out before that. */
bool rpc_take(struct rpc_reader *self, struct slice *bytes, struct rpc_message *message);
/* For an item of a batch. Returns false for one that needs no attention. */
bool rpc_parse_item(struct slice item, struct rpc_message *message);
void rpc_free(struct rpc_reader *self);

/* Whether a JSON string reads `text`, however it is escaped. */
bool rpc_says(struct slice string, const char *text);
/* An object's member, however its key is escaped. Empty if that is missing or null. */
struct slice rpc_member(struct slice object, const char *key);
/* Whether it is a string or an integer, and short. Progress tokens have the same form. */
bool rpc_is_id(struct slice value);

/* Each appends a whole line, and frees the tree that it is given. `data` may be NULL. */
void rpc_append_error(struct buffer *out, struct slice id, enum rpc_code code, const char *text,
                      json_t *data);
/* `stateless` adds what 2026-07-28 wants in each. */
void rpc_append_result(struct buffer *out, struct slice id, bool stateless, json_t *result);
void rpc_append_progress(struct buffer *out, struct slice token, double seconds, struct slice text);
json_t *rpc_server_info(void);
