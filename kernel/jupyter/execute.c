#include "kernel/jupyter/execute.h"

#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "common/name.h"
#include "common/utf8.h"
#include "kernel/jupyter/vscode.h"
#include "kernel/output/summary.h"

#define MAX_TRACEBACK_SIZE (256 * KIB)
/* Longer than any session, and far from overflowing. */
#define MAX_TIMEOUT_SECONDS 1e9

bool execute_is(const struct request *request)
{
    return !strcmp(request->wire.type, "execute_request");
}

static int parse_timeout(struct request *request, struct error *error)
{
    struct slice ours = jsontext_member(request->wire.parts[WIRE_METADATA], "redoubt");
    struct slice value = jsontext_member(ours, "timeout");
    if (!value.size || slice_equals(value, "null"))
        return 0;
    json_auto_t *number = json_loadb(value.data, slice_head(value, 64).size,
                                     JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    double seconds = json_number_value(number);
    if (!json_is_number(number) || seconds < 0)
        return error_set(error, "metadata.redoubt.timeout is not a number of seconds");
    if (seconds > 0 && seconds < MAX_TIMEOUT_SECONDS)
        request->job.timeout = seconds * SECOND < 1 ? 1 : (usec_t)(seconds * SECOND);
    return 0;
}

/* Empty unless the code is just one rollback. */
static struct slice find_snapshot_name(struct slice code)
{
    struct slice name = jsontext_unquoted(code);
    if (!slice_skip(&name, "%redoubt rollback "))
        return SLICE("");
    AUTO_FREE char *copy = slice_copy(name);
    return name_check(copy, ERROR_IGNORED) < 0 ? SLICE("") : name;
}

int execute_parse(struct request *request, struct error *error)
{
    struct job *job = &request->job;
    bool is_alone = job->place == PLACE_ALONE;
    job->code = request_field(request, "code");
    job->cell = jsontext_unquoted(jsontext_member(request->wire.parts[WIRE_METADATA], "cellId"));
    job->deleted_cells = jsontext_member(request->wire.parts[WIRE_METADATA], "deletedCells");
    job->silent = jsontext_bool(request_field(request, "silent"), false);
    job->store_history =
        is_alone && !job->silent && jsontext_bool(request_field(request, "store_history"), true);
    job->allow_stdin = is_alone && jsontext_bool(request_field(request, "allow_stdin"), false);
    struct slice ours = jsontext_member(request->wire.parts[WIRE_METADATA], "redoubt");
    job->quiet = jsontext_bool(jsontext_member(ours, "quiet"), false);
    if (is_alone && jsontext_bool(jsontext_member(ours, "rollback"), false))
        job->rollback = find_snapshot_name(job->code);
    job->has_tools = jsontext_bool(jsontext_member(ours, "tools"), false);
    job->hides_passwords = jsontext_bool(jsontext_member(ours, "keep_alive"), false);
    job->is_introspection = is_alone && !job->store_history && vscode_is_introspection(job->code);
    request->stop_on_error =
        !job->silent && jsontext_bool(request_field(request, "stop_on_error"), true);
    if (!jsontext_is_string(job->code))
        return error_set(error, "its \"code\" is missing or not a string");
    return parse_timeout(request, error);
}

void execute_append_input(const struct request *request, struct buffer *out)
{
    buffer_printf(out, "{\"execution_count\":%u,\"code\":", request->count);
    utf8_append_repaired(out, request->job.code);
    buffer_append(out, SLICE("}"));
}

/* IPython's traceback is a banner, the frames, and the exception. Only the frames still hold. */
static json_t *encode_error(const struct kernel_error *fault, struct slice reply)
{
    json_auto_t *lines = jsontree_load(jsontext_member(reply, "traceback"), MAX_TRACEBACK_SIZE, 0);
    json_t *traceback = json_array();
    for (size_t i = 0; i + 1 < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i));
        if (line && !strstr(line, "Traceback (most recent call last)") &&
            !strstr(line, "----------"))
            json_array_append(traceback, json_array_get(lines, i));
    }
    struct slice text = buffer_slice(&fault->text);
    AUTO_FREE char *last = alloc_format("\033[0;31m%s\033[0m: %.*s", fault->name, SLICE_ARGS(text));
    json_array_append_new(traceback, jsontree_string(slice_of(last)));
    return json_pack("{s:s, s:o, s:o}", "ename", fault->name, "evalue", jsontree_string(text),
                     "traceback", traceback);
}

void execute_append_error(const struct kernel_error *fault, struct slice reply, struct buffer *out)
{
    jsontree_append_new(out, encode_error(fault, reply));
}

void execute_append_fault(const struct request *request, const struct kernel_error *fault,
                          struct slice reply, struct buffer *out)
{
    json_t *content = encode_error(fault, reply);
    json_object_set_new(content, "status", json_string("error"));
    if (execute_is(request))
        json_object_update_new(content, json_pack("{s:I, s:{}, s:[]}", "execution_count",
                                                  (json_int_t)request->count, "user_expressions",
                                                  "payload"));
    jsontree_append_new(out, content);
}

void execute_append_metadata(const struct request *request, const char *status, json_t *details,
                             struct buffer *out)
{
    json_auto_t *metadata = json_object();
    if (execute_is(request) || !strcmp(request->wire.type, "redoubt_file_request")) {
        json_object_set_new(metadata, "started", json_string(request->started.text));
        json_object_set_new(metadata, "status", json_string(status));
        json_object_set_new(metadata, "redoubt",
                            details ? json_incref(details)
                                    : summary_metadata(&(struct reply_metadata){0}));
    }
    jsontree_append(out, metadata, JSON_REAL_PRECISION(9));
}
