#include "sandbox/init/output_mux.h"

#include "common/utf8.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

static size_t waiting_bytes(int fd)
{
    int count = 0;
    ioctl(fd, FIONREAD, &count);
    return (size_t)count;
}

static void send_text(struct buffer *text, uint32_t number, bool exact, struct buffer *out)
{
    struct slice bytes = buffer_slice(text);
    bytes.size = exact ? bytes.size : utf8_whole_size(bytes);
    if (bytes.size)
        frame_append(out, number == CHILD_STDOUT ? FRAME_STDOUT : FRAME_STDERR, 0, bytes);
    buffer_consume(text, bytes.size);
}

/* Returns the number of drains that were asked for, or a negative errno. */
static int take_round(struct output_mux *mux, const struct child *child, struct buffer *out)
{
    /* epoll lists the two pipes in the order in which they became ready. */
    struct epoll_event ready[2];
    size_t sizes[COUNT_OF(ready)];
    int count = epoll_wait(child->fds[CHILD_PENDING], ready, COUNT_OF(ready), 0);
    for (int i = 0; i < count; i++) {
        /* The interpreter shares the set, and could put any number in it. */
        ready[i].data.u32 = ready[i].data.u32 == CHILD_STDOUT ? CHILD_STDOUT : CHILD_STDERR;
        sizes[i] = waiting_bytes(child->fds[ready[i].data.u32]);
    }

    int records = child->fds[CHILD_RECORDS];
    buffer_read(&mux->records, records, waiting_bytes(records));
    int drains = record_join(&mux->runs, &mux->listener, &mux->records, out);

    for (int i = 0; i < count; i++) {
        uint32_t number = ready[i].data.u32;
        stdout_shm_note_rival(&mux->runs.shm);
        buffer_read(&mux->text[number], child->fds[number], sizes[i]);
        send_text(&mux->text[number], number, child->plain, out);
    }
    return drains;
}

int output_mux_gather(struct output_mux *mux, const struct child *child, struct buffer *out)
{
    int drains = take_round(mux, child, out);
    /* The bytes that a drain waits for may have come after the measuring: they need a round more.
     */
    while (drains > 0) {
        int served = drains;
        drains = take_round(mux, child, out);
        eventfd_write(child->fds[CHILD_DRAINED], (eventfd_t)served);
    }
    return drains;
}

void output_mux_reset(struct output_mux *mux, const struct child *child, struct buffer *out)
{
    stdout_shm_close(&mux->runs.shm, out);
    record_runs_free(&mux->runs);
    buffer_clear(&mux->records);
    for (size_t i = 0; i < COUNT_OF(mux->text); i++)
        buffer_clear(&mux->text[i]);
    struct pollfd drained = {child->fds[CHILD_DRAINED], POLLIN, 0};
    eventfd_t unclaimed;
    for (int i = 0; i < RECORD_MAX_RUNS && poll(&drained, 1, 0) > 0; i++)
        eventfd_read(drained.fd, &unclaimed);
}
