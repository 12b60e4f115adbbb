#include "kernel/worker/decode.h"

#include "common/json/jsontext.h"

#include <jansson.h>

/* Of a `%redoubt`. The worker refuses a line of 16 KiB, to which escapes and folders add. */
#define MAX_WORDS_SIZE (128 * KIB)
#define ALWAYS (DECODE_WHILE_STARTING | DECODE_WHILE_READY)

/* Not `status` or `execute_input`: only the kernel speaks for the kernel. */
static const char *const PUBLISHABLE[] = {
    "display_data", "update_display_data", "execute_result", "clear_output", "error",
    "stream",       "comm_open",           "comm_msg",       "comm_close",
};

static int parse_object(struct slice payload, struct worker_message *message)
{
    (void)message;
    return jsontext_is_object(payload, JSONTEXT_STRICT) ? 0 : -EPROTO;
}

static int parse_publication(struct slice payload, struct worker_message *message)
{
    struct publication *publication = &message->publication;
    struct slice type;
    if (!frame_take_part(&payload, &type) || !frame_take_part(&payload, &publication->metadata) ||
        !frame_take_part(&payload, &publication->content) || frame_count_parts(payload) < 0)
        return -EPROTO;
    publication->buffers = payload;
    for (size_t i = 0; i < COUNT_OF(PUBLISHABLE); i++)
        if (slice_equals(type, PUBLISHABLE[i]))
            publication->type = PUBLISHABLE[i];
    bool fit = publication->type && frame_count_parts(payload) <= DECODE_MAX_BUFFERS &&
               jsontext_is_object(publication->metadata, JSONTEXT_STRICT) &&
               jsontext_is_object(publication->content, JSONTEXT_STRICT);
    return fit ? 0 : -EBADMSG;
}

static int parse_completion(struct slice payload, struct worker_message *message)
{
    struct completion *completion = &message->completion;
    struct slice summary;
    if (!frame_take_part(&payload, &summary) || !frame_take_part(&payload, &completion->reply) ||
        !frame_take_part(&payload, &completion->effects) ||
        completion->effects.size > DECODE_MAX_EFFECTS || summary.size > KIB ||
        !jsontext_is_object(completion->reply, JSONTEXT_STRICT))
        return -EPROTO;
    json_auto_t *fields = json_loadb(summary.data, summary.size, 0, NULL);
    int failed;
    int exit;
    int undisturbed;
    int background;
    int unsaved;
    int unhashed;
    json_int_t count;
    json_int_t memory;
    json_int_t system_time;
    if (json_unpack(fields, "{s:b, s:I, s:b, s:I, s:i, s:i, s:b, s:b, s:I}", "unhashed", &unhashed,
                    "system_time", &system_time, "unsaved", &unsaved, "memory", &memory,
                    "background", &background, "undisturbed", &undisturbed, "failed", &failed,
                    "exit", &exit, "count", &count) ||
        undisturbed < 0 || memory < 0 || memory > INT64_MAX / FRAME_MAX_FORKS || count < 1 ||
        count > INT32_MAX)
        return -EPROTO;
    completion->failed = failed;
    completion->exit = exit;
    completion->system_time = (usec_t)system_time;
    completion->unsaved = unsaved;
    completion->unhashed = unhashed;
    completion->memory = (uint64_t)memory;
    completion->background = (uint32_t)background;
    completion->undisturbed = (uint32_t)undisturbed;
    completion->next_count = (uint32_t)count;
    return 0;
}

static int parse_call(struct slice payload, struct worker_message *message)
{
    uint32_t type;
    if (!slice_take_u32(&payload, &type) || type >= CALL_TYPE_END || frame_count_parts(payload) < 1)
        return -EPROTO;
    message->call = (enum call_type)type;
    message->text = payload;
    message->suspends = message->answers_request = type >= CALL_RESTORE;
    if (type == CALL_REVIEW)
        return payload.size > MAX_WORDS_SIZE ? -EPROTO : 0;
    if (!message->suspends) {
        frame_take_part(&payload, &message->text);
        frame_take_part(&payload, &message->values);
        if (type == CALL_QUERY && message->text.size > MAX_WORDS_SIZE)
            return -EPROTO;
        return parse_object(type == CALL_QUERY ? message->values : message->text, message);
    }
    if (parse_completion(payload, message) < 0)
        return -EPROTO;
    struct slice reply = message->completion.reply;
    message->line = (uint32_t)jsontext_count(jsontext_member(reply, "line"), 0);
    message->text = jsontext_member(reply, "words");
    return message->text.size > MAX_WORDS_SIZE ? -EPROTO : 0;
}

static int parse_exit(struct slice payload, struct worker_message *message)
{
    uint32_t status;
    if (!slice_take_u32(&payload, &status))
        return -EPROTO;
    message->wait_status = (int)status;
    message->text = payload;
    return 0;
}

static const struct rule {
    unsigned states;
    bool answers_request;
    size_t max_size;
    int (*parse)(struct slice payload, struct worker_message *message);
} RULES[FRAME_TYPE_END] = {
    [FRAME_READY] = {DECODE_WHILE_STARTING, false, 8 * MIB, parse_object},
    [FRAME_STDOUT] = {ALWAYS, false, FRAME_MAX_SIZE, NULL},
    [FRAME_STDERR] = {ALWAYS, false, FRAME_MAX_SIZE, NULL},
    [FRAME_PUBLISH] = {ALWAYS, false, FRAME_MAX_SIZE, parse_publication},
    [FRAME_STARTED] = {DECODE_WHILE_READY, true, 64 * KIB, NULL},
    [FRAME_AWAITING] = {DECODE_WHILE_READY, true, 0, NULL},
    /* A thread may call just after its cell has ended. */
    [FRAME_CALL] = {DECODE_WHILE_READY, false, FRAME_MAX_SIZE, parse_call},
    [FRAME_DONE] = {DECODE_WHILE_READY, true, FRAME_MAX_SIZE, parse_completion},
    [FRAME_FINGERPRINTS] = {ALWAYS, false, 64 * KIB, NULL},
    [FRAME_DEBUGGED] = {ALWAYS, false, FRAME_MAX_SIZE, parse_object},
    [FRAME_EXITED] = {ALWAYS, false, 128 * KIB, parse_exit},
    [FRAME_FORKS] = {ALWAYS, false, FRAME_MAX_FORKS * sizeof(uint32_t), NULL},
    [FRAME_WOKEN] = {DECODE_WHILE_STARTING, false, 0, NULL},
};

int decode_frame(const struct frame *frame, enum decode_state state, struct worker_message *message,
                 struct error *error)
{
    if (frame->type >= FRAME_TYPE_END || !(RULES[frame->type].states & state)) {
        error_set(error, "data that is no valid frame");
        return -EPROTO;
    }
    const struct rule *rule = &RULES[frame->type];
    *message = (struct worker_message){
        .type = (enum frame_type)frame->type,
        .request = frame->request,
        .answers_request = rule->answers_request,
        .text = frame->payload,
    };
    int result = frame->payload.size > rule->max_size ? -EPROTO : 0;
    if (result == 0 && rule->parse)
        result = rule->parse(frame->payload, message);
    if (result == -EPROTO)
        error_set(error, "a malformed frame of type %u", frame->type);
    if (result == -EBADMSG)
        error_set(error,
                  "it has an unknown type, more than %d buffers, or JSON that is invalid or "
                  "nested more than %d deep",
                  DECODE_MAX_BUFFERS, JSONTEXT_MAX_DEPTH);
    return result;
}
