#include "kernel/mcp/tools.h"

#include "common/json/jsontext.h"
#include "kernel/context/context.h"
#include "kernel/mcp/rpc.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#define DEFAULT_READ (32 * KIB)
#define MAX_NUMBER_SIZE 32
#define MAX_OFFSET ((UINT64_C(1) << 53) - 1)

/* Appends `"key":value,` if the argument is given. */
static void pass_on(struct slice arguments, const char *name, const char *key, struct buffer *out)
{
    struct slice value = rpc_member(arguments, name);
    if (value.size)
        buffer_printf(out, "\"%s\":%.*s,", key, SLICE_ARGS(value));
}

static void compose_execute(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    buffer_printf(metadata, "{");
    pass_on(arguments, "cell_id", "cellId", metadata);
    buffer_printf(metadata, "\"redoubt\":{");
    pass_on(arguments, "timeout", "timeout", metadata);
    buffer_printf(metadata, "\"keep_alive\":true}}");
    buffer_printf(content, "{");
    pass_on(arguments, "code", "code", content);
    buffer_printf(content, "\"allow_stdin\":false,\"stop_on_error\":false}");
}

static void compose_undo(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    (void)arguments;
    buffer_printf(metadata, "{}");
    buffer_printf(content,
                  "{\"code\":\"%%redoubt undo\",\"store_history\":false,\"stop_on_error\":false}");
}

static void compose_context(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    buffer_printf(metadata, "{}");
    buffer_printf(content, "{");
    pass_on(arguments, "cell_id", "cell_id", content);
    buffer_printf(content, "\"budget\":%" PRIu64 "}",
                  jsontext_count(rpc_member(arguments, "budget"), CONTEXT_DEFAULT_BUDGET));
}

static void compose_file(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    static const char *const names[] = {"path", "content", "encoding", "offset"};
    buffer_printf(metadata, "{}");
    buffer_printf(content, "{");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        pass_on(arguments, names[i], names[i], content);
    buffer_printf(content, "\"limit\":%" PRIu64 ",\"image_limit\":%zu}",
                  jsontext_count(rpc_member(arguments, "limit"), DEFAULT_READ),
                  IMAGES_MAX_IMAGE_SIZE / 4 * 3);
}

#define SESSION                                                                                    \
    {                                                                                              \
        .name = "session", .help = "A name for a separate sandbox. Omit it for the default one."   \
    }
#define PATH                                                                                       \
    {                                                                                              \
        .name = "path", .required = true, .help = "As open() in a cell would take it."             \
    }

static const struct tool TOOLS[] = {
    {.name = "execute",
     .help = "Run Python (IPython) as a notebook cell in a sandbox. Variables last between calls, "
             "and survive errors, timeouts and crashes. Returns the output, the value of the last "
             "expression, plots, and what became of the variables. Long output keeps its head and "
             "tail.",
     .parameters = {{.name = "code", .required = true, .help = "The cell's source."},
                    {.name = "cell_id",
                     .help = "A name for the cell. Give it again with an edited version, to learn "
                             "which variables that makes stale."},
                    {.name = "timeout",
                     .kind = PARAMETER_SECONDS,
                     .help = "Seconds. It can only shorten the server's limit."},
                    SESSION},
     .request = "execute_request",
     .compose = compose_execute,
     .judge = tool_result_on_execute},
    {.name = "context",
     .help = "Show the true state of the session: variables with their types and values, the cells "
             "in the order in which they ran, what is stale, and the last error. Runs no code.",
     .parameters = {{"budget", PARAMETER_COUNT, false, "The most characters to return (4000).",
                     CONTEXT_LEAST_BUDGET, CONTEXT_MOST_BUDGET},
                    {.name = "cell_id", .help = "Put first what concerns this cell."},
                    SESSION},
     .read_only = true,
     .overtakes = true,
     .request = "redoubt_context_request",
     .compose = compose_context,
     .judge = tool_result_on_context},
    {.name = "undo",
     .help = "Set the variables back to before the latest cell that changed any. Repeat it to go "
             "further back. Files are not undone, unless they were open before that cell.",
     .parameters = {SESSION},
     .request = "execute_request",
     .compose = compose_undo,
     .judge = tool_result_on_undo},
    {.name = "reset",
     .help = "End the session, with its variables, processes and temporary files. Its next call "
             "starts an empty one.",
     .parameters = {SESSION}},
    {.name = "read_file",
     .help = "Read a file as the session's cells see it: UTF-8 text, an image, or any bytes as "
             "base64.",
     .parameters = {PATH,
                    {"offset", PARAMETER_COUNT, false, "The byte to start at (0).", 0, MAX_OFFSET},
                    {"limit", PARAMETER_COUNT, false, "The most bytes to read (32768).", 4,
                     TOOL_RESULT_MAX_READ},
                    {.name = "encoding",
                     .kind = PARAMETER_ENCODING,
                     .help = "How to return the bytes (utf-8)."},
                    SESSION},
     .read_only = true,
     .request = "redoubt_file_request",
     .compose = compose_file,
     .judge = tool_result_on_read},
    {.name = "write_file",
     .help = "Create or replace a file, and its folders, as a cell of the session would.",
     .parameters = {PATH,
                    {.name = "content", .required = true, .help = "All that it is to hold."},
                    {.name = "encoding",
                     .kind = PARAMETER_ENCODING,
                     .help = "How the content is given (utf-8)."},
                    SESSION},
     .request = "redoubt_file_request",
     .compose = compose_file,
     .judge = tool_result_on_write},
};

const struct tool *tools_find(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(TOOLS); i++)
        if (rpc_says(name, TOOLS[i].name))
            return &TOOLS[i];
    return NULL;
}

static int check_value(const struct parameter *parameter, struct slice value, struct error *error)
{
    const char *name = parameter->name;
    uint64_t count = jsontext_count(value, UINT64_MAX);
    if (!value.size)
        return parameter->required ? error_set(error, "\"%s\" is missing", name) : 0;
    if (parameter->kind == PARAMETER_STRING && !jsontext_is_string(value))
        return error_set(error, "\"%s\" has to be a string", name);
    if (parameter->kind == PARAMETER_SECONDS &&
        (!isdigit((unsigned char)value.data[0]) || value.size > MAX_NUMBER_SIZE))
        return error_set(error, "\"%s\" has to be a number of seconds, like 2.5", name);
    if (parameter->kind == PARAMETER_COUNT && (count < parameter->least || count > parameter->most))
        return error_set(error, "\"%s\" has to be a whole number from %" PRIu64 " to %" PRIu64,
                         name, parameter->least, parameter->most);
    if (parameter->kind == PARAMETER_ENCODING && !rpc_says(value, "utf-8") &&
        !rpc_says(value, "base64"))
        return error_set(error, "\"%s\" has to be \"utf-8\" or \"base64\"", name);
    return 0;
}

static int check_key(const struct tool *tool, struct slice key, struct error *error)
{
    AUTO_BUFFER struct buffer names = {0};
    for (const struct parameter *each = tool->parameters; each->name; each++) {
        if (rpc_says(key, each->name))
            return 0;
        buffer_printf(&names, "%s%s", each > tool->parameters ? ", " : "", each->name);
    }
    return error_set(error, "%.*s is no argument of %s, which takes %s",
                     SLICE_ARGS(slice_head(key, 100)), tool->name, buffer_string(&names));
}

int tools_check(const struct tool *tool, struct slice arguments, struct error *error)
{
    struct slice rest = jsontext_inside(arguments);
    for (struct slice key, value; jsontext_take_member(&rest, &key, &value);)
        if (check_key(tool, key, error) < 0)
            return -EINVAL;
    for (const struct parameter *each = tool->parameters; each->name; each++)
        if (check_value(each, rpc_member(arguments, each->name), error) < 0)
            return -EINVAL;
    return 0;
}

static void append_schema(const struct parameter *parameters, struct buffer *out)
{
    static const char *const types[] = {
        [PARAMETER_STRING] = "\"string\"",
        [PARAMETER_SECONDS] = "\"number\",\"minimum\":0",
        [PARAMETER_COUNT] = "\"integer\"",
        [PARAMETER_ENCODING] = "\"string\",\"enum\":[\"utf-8\",\"base64\"]",
    };
    AUTO_BUFFER struct buffer required = {0};
    buffer_printf(out, "{\"type\":\"object\",\"additionalProperties\":false,\"properties\":{");
    for (const struct parameter *each = parameters; each->name; each++) {
        buffer_printf(out, "%s\"%s\":{\"type\":%s,", each > parameters ? "," : "", each->name,
                      types[each->kind]);
        if (each->kind == PARAMETER_COUNT)
            buffer_printf(out, "\"minimum\":%" PRIu64 ",\"maximum\":%" PRIu64 ",", each->least,
                          each->most);
        buffer_printf(out, "\"description\":");
        jsontext_append_string(out, slice_of(each->help));
        buffer_printf(out, "}");
        if (each->required)
            buffer_printf(&required, "%s\"%s\"", buffer_size(&required) ? "," : "", each->name);
    }
    buffer_printf(out, "},\"required\":[%s]}", buffer_string(&required));
}

void tools_append_list(struct buffer *out)
{
    for (size_t i = 0; i < COUNT_OF(TOOLS); i++) {
        buffer_printf(out, "%s{\"name\":\"%s\",\"description\":", i ? "," : "[", TOOLS[i].name);
        jsontext_append_string(out, slice_of(TOOLS[i].help));
        buffer_printf(out, ",\"annotations\":{\"readOnlyHint\":%s},\"inputSchema\":",
                      TOOLS[i].read_only ? "true" : "false");
        append_schema(TOOLS[i].parameters, out);
        buffer_printf(out, "}");
    }
    buffer_printf(out, "]");
}
