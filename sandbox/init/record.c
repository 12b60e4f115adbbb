#include "sandbox/init/record.h"

struct record {
    uint32_t kind, type, request, sender;
    struct slice bytes;
};

/* Returns 1, 0 if the record is not yet whole, or -EBADMSG. */
static int take_record(struct slice *bytes, struct record *record)
{
    struct slice rest = *bytes;
    uint32_t magic;
    uint32_t size;
    if (!slice_take_u32(&rest, &magic))
        return 0;
    if (magic != RECORD_MAGIC)
        return -EBADMSG;
    if (!slice_take_u32(&rest, &record->kind) || !slice_take_u32(&rest, &record->type) ||
        !slice_take_u32(&rest, &record->request) || !slice_take_u32(&rest, &record->sender) ||
        !slice_take_u32(&rest, &size))
        return 0;
    if (record->kind >= RECORD_KIND_END || record->type >= FRAME_EXITED || size > RECORD_MAX_SIZE)
        return -EBADMSG;
    if (!slice_take(&rest, size, &record->bytes))
        return 0;
    *bytes = rest;
    return 1;
}

static struct record_run *find_run(struct record_runs *runs, uint32_t sender)
{
    for (size_t i = runs->count; i-- > 0;)
        if (runs->items[i].sender == sender)
            return &runs->items[i];
    return NULL;
}

static void drop_run(struct record_runs *runs, struct record_run *run)
{
    size_t after = --runs->count - (size_t)(run - runs->items);
    buffer_free(&run->bytes);
    memmove(run, run + 1, after * sizeof *run);
}

static void begin_run(struct record_runs *runs, uint32_t sender)
{
    /* A sender that is killed cannot abandon its run, so the oldest makes room. */
    if (runs->count == RECORD_MAX_RUNS)
        drop_run(runs, runs->items);
    runs->items[runs->count++] = (struct record_run){.sender = sender};
}

static int continue_run(struct record_runs *runs, const struct record *record, struct buffer *out)
{
    if (record->kind == RECORD_FIRST)
        begin_run(runs, record->sender);
    struct record_run *run = find_run(runs, record->sender);
    if (!run)
        return 0;
    buffer_append(&run->bytes, record->bytes);
    if (buffer_size(&run->bytes) > FRAME_MAX_SIZE)
        return -EBADMSG;
    if (record->kind == RECORD_LAST)
        frame_append(out, record->type, record->request, buffer_slice(&run->bytes));
    if (record->kind == RECORD_LAST || record->kind == RECORD_ABANDON)
        drop_run(runs, run);
    return 0;
}

int record_join(struct record_runs *runs, const struct record_listener *listener, struct buffer *in,
                struct buffer *out)
{
    struct slice bytes = buffer_slice(in);
    struct record record;
    int drains = 0;
    int taken;
    while ((taken = take_record(&bytes, &record)) > 0) {
        stdout_shm_pass_on(&runs->shm, out);
        drains += record.kind == RECORD_DRAIN;
        if (record.kind == RECORD_WHOLE)
            frame_append(out, record.type, record.request, record.bytes);
        else if (record.kind == RECORD_OPEN_SHM)
            stdout_shm_open(&runs->shm, record.request);
        else if (record.kind == RECORD_CLOSE_SHM)
            stdout_shm_close(&runs->shm, out);
        else if (record.kind == RECORD_FORK || record.kind == RECORD_RESTORED)
            listener->on_process(listener->context, (enum record_kind)record.kind, record.sender);
        else if (record.kind != RECORD_DRAIN && continue_run(runs, &record, out) < 0)
            return -EBADMSG;
    }
    stdout_shm_pass_on(&runs->shm, out);
    buffer_consume(in, buffer_size(in) - bytes.size);
    return taken < 0 ? taken : drains;
}

void record_runs_free(struct record_runs *runs)
{
    while (runs->count)
        drop_run(runs, &runs->items[runs->count - 1]);
}
