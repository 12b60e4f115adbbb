/* The input is a client's lines, and then what a sandbox might put out. */
#include "common/json/jsontext.h"
#include "kernel/mcp/rpc.h"
#include "kernel/mcp/tools.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static const char *const TOOLS[] = {"\"execute\"", "\"context\"", "\"undo\"", "\"read_file\"",
                                    "\"write_file\""};
static const char *const OUTPUTS[] = {"stream", "display_data", "update_display_data", "error",
                                      "clear_output"};

static void check_line(struct buffer *out)
{
    struct slice line = buffer_slice(out);
    require(memchr(line.data, '\n', line.size) == line.data + line.size - 1);
    require(jsontext_is_object(line, JSONTEXT_STRICT));
    buffer_free(out);
}

static void try_arguments(const struct tool *tool, struct slice arguments)
{
    AUTO_BUFFER metadata = {0};
    AUTO_BUFFER content = {0};
    struct error error;
    if (tools_check(tool, arguments, &error) < 0)
        return;
    tool->compose(arguments, &metadata, &content);
    require(jsontext_is_object(buffer_slice(&metadata), JSONTEXT_STRICT));
    require(jsontext_is_object(buffer_slice(&content), JSONTEXT_STRICT));
}

static void try_message(const struct rpc_message *message)
{
    struct buffer out = {0};
    if (message->code != RPC_OK)
        rpc_append_error(&out, message->id, message->code, message->problem, NULL);
    else
        rpc_append_result(&out, message->id, true, json_object());
    check_line(&out);
    for (size_t i = 0; message->code == RPC_OK && i < COUNT_OF(TOOLS); i++)
        try_arguments(tools_find(slice_of(TOOLS[i])), message->params);
}

/* In pieces, as a pipe may give it. `oversized` starts it as a line that is too long already. */
static void try_lines(struct slice text, size_t piece_size, bool oversized)
{
    struct rpc_reader reader = {.oversized = oversized};
    for (struct slice piece; text.size && slice_take(&text, LESSER(text.size, piece_size), &piece);)
        for (struct rpc_message message; rpc_take(&reader, &piece, &message);)
            try_message(&message);
    rpc_free(&reader);
}

static void try_outputs(struct slice text, const struct tool *tool)
{
    struct output_buffer output = {0};
    struct slice line = SLICE("");
    for (size_t i = text.size; slice_take_line(&text, &line); i++)
        output_buffer_add(&output, OUTPUTS[i % COUNT_OF(OUTPUTS)], line);
    AUTO_TOOL_RESULT result = {0};
    struct buffer out = {0};
    tool->judge(&result, &(struct answer){line, line, &output, false});
    rpc_append_result(&out, SLICE("1"), false, tool_result_encode(&result, SLICE("")));
    check_line(&out);
    output_buffer_free(&output);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    try_lines(text, size, false);
    try_lines(text, 7, size % 2);
    try_outputs(text, tools_find(slice_of(TOOLS[size / COUNT_OF(OUTPUTS) % COUNT_OF(TOOLS)])));
    return 0;
}
