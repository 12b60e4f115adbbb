#include "kernel/mcp/tools.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "common/name.h"
#include "kernel/context/context.h"
#include "kernel/mcp/rpc.h"

#include <ctype.h>
#include <inttypes.h>

#define DEFAULT_READ (32 * KIB)
#define MAX_NUMBER_SIZE 32
#define MAX_FORKS 32
#define MAX_OFFSET ((UINT64_C(1) << 53) - 1)

/* As the client wrote it, or `otherwise` if that is not 0. */
static void pass_on(struct slice arguments, const char *name, uint64_t otherwise, const char *key,
                    struct buffer *object)
{
    AUTO_FREE char *number = alloc_format("%" PRIu64, otherwise);
    struct slice value = rpc_member(arguments, name);
    if (value.size || otherwise)
        json_edit_set(object, key, value.size ? value : slice_of(number));
}

static void set_image_limits(struct buffer *object)
{
    pass_on(SLICE(""), "", IMAGES_MAX_IMAGE_SIZE / 4 * 3, "image_limit", object);
    pass_on(SLICE(""), "", IMAGES_WANTED_SIDE, "image_side", object);
}

static void compose_execute(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    AUTO_BUFFER ours = {0};
    buffer_set(&ours, SLICE("{\"keep_alive\":true}"));
    pass_on(arguments, "timeout", 0, "timeout", &ours);
    set_image_limits(&ours);
    json_edit_set(metadata, "redoubt", buffer_slice(&ours));
    pass_on(arguments, "cell_id", 0, "cellId", metadata);
    json_edit_set(content, "stop_on_error", SLICE("false"));
    pass_on(arguments, "code", 0, "code", content);
}

static void compose_shell(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    struct slice command = jsontext_unquoted(rpc_member(arguments, "command"));
    AUTO_FREE char *code = alloc_format("\"%%%%shell\\n%.*s\\n\"", SLICE_ARGS(command));
    compose_execute(arguments, metadata, content);
    json_edit_set(content, "code", slice_of(code));
}

/* A name has been checked, and so is one word. */
static void compose_magic(const char *verb, struct slice arguments, struct buffer *content)
{
    AUTO_BUFFER name = jsontext_decode(rpc_member(arguments, "name"));
    buffer_clear(content);
    jsontree_append_new(content, json_pack("{s:s+++, s:b, s:b}", "code", "%redoubt ", verb,
                                           buffer_size(&name) ? " " : "", buffer_string(&name),
                                           "store_history", false, "stop_on_error", false));
}

static void compose_undo(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    (void)metadata;
    compose_magic("undo", arguments, content);
}

static void compose_snapshot(struct slice arguments, struct buffer *metadata,
                             struct buffer *content)
{
    (void)metadata;
    compose_magic("snapshot", arguments, content);
}

static void compose_rollback(struct slice arguments, struct buffer *metadata,
                             struct buffer *content)
{
    json_edit_set(metadata, "redoubt", SLICE("{\"rollback\":true}"));
    compose_magic("rollback", arguments, content);
}

static void compose_fork(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    (void)metadata;
    pass_on(arguments, "n", 1, "count", content);
}

static void compose_context(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    (void)metadata;
    pass_on(arguments, "cell_id", 0, "cell_id", content);
    pass_on(arguments, "budget", 0, "budget", content);
}

static void compose_file(struct slice arguments, struct buffer *metadata, struct buffer *content)
{
    static const char *const names[] = {"path", "encoding", "offset", "content"};
    (void)metadata;
    pass_on(arguments, "limit", DEFAULT_READ, "limit", content);
    set_image_limits(content);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        pass_on(arguments, names[i], 0, names[i], content);
}

#define SESSION                                                                                    \
    {                                                                                              \
        .name = "session", .help = "A name for a separate sandbox. Omit it for the default one."   \
    }
#define TIMEOUT                                                                                    \
    {                                                                                              \
        .name = "timeout", .kind = PARAMETER_SECONDS,                                              \
        .help = "Seconds. It can only shorten the server's limit."                                 \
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
                    TIMEOUT,
                    SESSION},
     .request = "execute_request",
     .compose = compose_execute,
     .judge = tool_result_on_execute},
    {.name = "shell",
     .help = "Run a bash command in the session's sandbox, in the folder and with the environment "
             "of its cells, and with no input. Returns the output and the exit status.",
     .parameters = {{.name = "command", .required = true, .help = "One or more lines."},
                    TIMEOUT,
                    SESSION},
     .request = "execute_request",
     .compose = compose_shell,
     .judge = tool_result_on_shell},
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
     .help = "Set the variables and the working folder's files back to before the latest cell that "
             "changed any. Repeat it to go further back.",
     .parameters = {SESSION},
     .request = "execute_request",
     .compose = compose_undo,
     .judge = tool_result_on_undo},
    {.name = "snapshot",
     .help = "Keep the present state under a name: variables, imports, threads, files and "
             "packages. Take one before you try something that you may want to take back.",
     .parameters = {{"name", PARAMETER_NAME,
                     .help = "It replaces a snapshot of the same name. Omit it to get a new one."},
                    SESSION},
     .request = "execute_request",
     .compose = compose_snapshot,
     .judge = tool_result_on_magic},
    {.name = "rollback",
     .help = "Return to a snapshot, variables and files together. All snapshots stay, so you can "
             "go back and forth among them.",
     .parameters = {{"name", PARAMETER_NAME, true, .help = "The snapshot's."}, SESSION},
     .request = "execute_request",
     .compose = compose_rollback,
     .judge = tool_result_on_magic},
    {.name = "fork",
     .help = "Make new sessions that start with this one's variables and files, to try several "
             "things side by side. What one of them changes stays its own. Returns their names, to "
             "give as `session`.",
     .parameters = {{"n", PARAMETER_COUNT, false, "How many (1).", 1, MAX_FORKS},
                    {"name", PARAMETER_NAME,
                     .help = "For the new session. Several get -1, -2 and so on after it."},
                    SESSION},
     .forks = true,
     .request = "redoubt_fork_request",
     .compose = compose_fork,
     .judge = tool_result_on_fork},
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

static int check_name(struct slice value, struct error *error)
{
    AUTO_BUFFER name = jsontext_decode(value);
    AUTO_BUFFER masked = {0};
    buffer_append_masked(&masked, slice_head(buffer_slice(&name), 200));
    return name_check(buffer_string(&masked), error);
}

static int check_value(const struct parameter *parameter, struct slice value, struct error *error)
{
    const char *name = parameter->name;
    uint64_t count = jsontext_count(value, UINT64_MAX);
    if (!value.size)
        return parameter->required ? error_set(error, "\"%s\" is missing", name) : 0;
    if (parameter->kind <= PARAMETER_NAME && !jsontext_is_string(value))
        return error_set(error, "\"%s\" has to be a string", name);
    if (parameter->kind == PARAMETER_NAME && check_name(value, error) < 0)
        return error_wrap(error, "\"name\"");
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
    AUTO_BUFFER names = {0};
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

static json_t *describe_value(const struct parameter *parameter)
{
    if (parameter->kind == PARAMETER_SECONDS)
        return json_pack("{s:s, s:i}", "type", "number", "minimum", 0);
    if (parameter->kind == PARAMETER_COUNT)
        return json_pack("{s:s, s:I, s:I}", "type", "integer", "minimum",
                         (json_int_t)parameter->least, "maximum", (json_int_t)parameter->most);
    return json_pack("{s:s, s:o*}", "type", "string", "enum",
                     parameter->kind == PARAMETER_ENCODING ? json_pack("[s, s]", "utf-8", "base64")
                                                           : NULL);
}

static json_t *make_schema(const struct parameter *parameters)
{
    json_t *properties = json_object();
    json_t *required = json_array();
    for (const struct parameter *each = parameters; each->name; each++) {
        json_t *property = describe_value(each);
        json_object_set_new(property, "description", json_string(each->help));
        json_object_set_new(properties, each->name, property);
        if (each->required)
            json_array_append_new(required, json_string(each->name));
    }
    return json_pack("{s:s, s:b, s:o, s:o}", "type", "object", "additionalProperties", false,
                     "properties", properties, "required", required);
}

json_t *tools_list(void)
{
    json_t *list = json_array();
    for (const struct tool *tool = TOOLS; tool < TOOLS + COUNT_OF(TOOLS); tool++)
        json_array_append_new(list, json_pack("{s:s, s:s, s:{s:b}, s:o}", "name", tool->name,
                                              "description", tool->help, "annotations",
                                              "readOnlyHint", tool->read_only, "inputSchema",
                                              make_schema(tool->parameters)));
    return list;
}
