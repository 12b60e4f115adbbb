#include "kernel/worker/request.h"

#include "common/frame.h"
#include "common/json/jsontree.h"

static json_t *encode_result(const struct call_result *result)
{
    static const char *const kinds[] = {"text", "svg", "error"};
    return json_pack("{s:o}", kinds[result->kind], jsontree_string(buffer_slice(&result->text)));
}

void call_result_append(struct buffer *out, const struct call_result *result)
{
    jsontree_append_new(out, encode_result(result));
}

struct buffer *call_result_fail(struct call_result *result)
{
    result->kind = RESULT_ERROR;
    buffer_clear(&result->text);
    return &result->text;
}

#define FLAG(name) json_object_set_new(all, #name, json_boolean(options->name))
#define NUMBER(name)                                                                               \
    json_object_set_new(                                                                           \
        all, #name,                                                                                \
        json_integer((json_int_t)LESSER((uint64_t)options->name, (uint64_t)INT64_MAX)))

static json_t *encode_options(const char *verb, const struct request_options *options)
{
    json_t *all = json_pack("{s:s, s:f}", "do", verb, "slow", (double)REQUEST_SLOW / SECOND);
    NUMBER(counter), NUMBER(serial), NUMBER(from_line), NUMBER(until_line), NUMBER(save),
        NUMBER(file_room);
    FLAG(saves_first), FLAG(allow_stdin), FLAG(offers), FLAG(heal), FLAG(hashes), FLAG(overlaid),
        FLAG(sees_all);
    FLAG(introspects), FLAG(waits), FLAG(forks), FLAG(checkpoint), FLAG(saver), FLAG(resumes),
        FLAG(resync), FLAG(holds), FLAG(dump), FLAG(shows_result);
    FLAG(listens), FLAG(beside), FLAG(on_loop);
    if (options->result)
        json_object_update_new(all,
                               json_pack("{s:o, s:o}", "command", jsontree_string(options->command),
                                         "result", encode_result(options->result)));
    return all;
}

void worker_request_append(struct buffer *out, const struct worker_request *request)
{
    const struct event *event = request->event;
    json_t *options = encode_options(request->verb, &request->options);
    AUTO_BUFFER text = {0};
    if (event)
        json_object_update_new(
            options,
            json_pack("{s:I, s:b, s:b, s:I}", "count", (json_int_t)event->count, "silent",
                      event->flags & EVENT_SILENT, "store_history", event->flags & EVENT_IN_HISTORY,
                      "statements",
                      (json_int_t)(event->flags & EVENT_INTERRUPTED ? event->undisturbed : 0)));
    jsontree_append_new(&text, options);
    frame_append_part(out, buffer_slice(&text));
    frame_append_part(out, request->code.size ? request->code : SLICE("\"\""));
    frame_append_part(out, request->effects);
    buffer_append(out, request->message);
}
