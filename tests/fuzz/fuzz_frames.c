/* All that a sandbox can send: as records to init, and as frames to the kernel. */
#include "kernel/history/effects.h"
#include "kernel/worker/decode.h"
#include "kernel/worker/exit_status.h"
#include "sandbox/init/record.h"
#include "tests/fuzz/fuzz.h"

static void on_process(void *context, enum record_kind kind, uint32_t pid)
{
    (void)context;
    (void)pid;
    require(kind == RECORD_FORK || kind == RECORD_RESTORED);
}

static const struct record_listener LISTENER = {on_process, NULL};

static void take_message(const struct frame *frame)
{
    struct worker_message message;
    struct error error;
    if (decode_frame(frame, DECODE_WHILE_READY, &message, &error) < 0)
        return;
    struct slice effects = message.text;
    for (struct effect effect; effect_take(&effects, &effect);)
        require(effect.key.size && effect.key.size <= EFFECT_MAX_KEY);

    AUTO_FREE char *detail = slice_copy(message.text);
    AUTO_BUFFER text = {0};
    struct exit_status death = {DEATH_EXITED, true, false, message.wait_status, detail};
    exit_status_describe(&death, &(struct crash_site){SLICE("\"\\na\\nb\""), SLICE("f"), 0}, &text);
}

/* Returns what is left. */
static struct slice take_frames(struct slice bytes)
{
    for (struct frame frame; frame_take(&bytes, &frame) > 0;)
        take_message(&frame);
    return bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct record_runs runs;
    struct slice bytes = {(const char *)data, size};
    take_frames(bytes);
    /* A size field is hard to hit, so the input also serves as the payload of each type. */
    for (uint32_t type = FRAME_READY; type < FRAME_TYPE_END; type++)
        take_message(&(struct frame){type, 1, bytes});

    AUTO_BUFFER in = {0};
    AUTO_BUFFER out = {0};
    buffer_append(&in, bytes);
    record_join(&runs, &LISTENER, &in, &out);
    record_runs_free(&runs);
    require(take_frames(buffer_slice(&out)).size == 0);
    return 0;
}
