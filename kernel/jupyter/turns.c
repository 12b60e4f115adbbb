#include "kernel/jupyter/turns.h"

#include "common/json/jsontext.h"
#include "kernel/jupyter/execute.h"
#include "kernel/jupyter/handlers.h"

/* With this much queued, requests stay in their socket, and the senders have to wait. */
#define MAX_QUEUE_SIZE (512 * MIB)

/*
 * Run All sends its cells one after another, and the first can fail before the last has arrived.
 * So the reply to a failed cell waits for a lull, and each cell that comes until then is aborted.
 */
#define ABORT_LULL (20 * MSEC)
#define ABORT_WINDOW (1 * SECOND)

/* A quicker cell is waited for, since what runs alone can be replayed. */
#define LONG_CELL (100 * MSEC)

static void do_nothing(void *context)
{
    (void)context;
}

/* If not, the loop is woken by then. */
static bool is_due(struct server *server, usec_t time)
{
    usec_t now = units_now();
    server->wake.callback = do_nothing;
    if (now < time && (!server->wake.running || time < server->wake.deadline))
        loop_start_timer(server->loop, &server->wake, time - now);
    return now >= time;
}

bool turns_receive(struct server *server, enum channel channel)
{
    struct packet packet;
    if ((channel == CHANNEL_SHELL && shells_queued(&server->shells) >= MAX_QUEUE_SIZE) ||
        !transport_receive(server->transport, channel, &packet))
        return false;
    struct request *request = request_new(server->transport, channel, &packet);
    if (!request)
        return true;
    struct shell *shell =
        shells_find(&server->shells, jsontext_member(request_header(request), "subshell_id"));
    if (!shell || handlers_is_urgent(request)) {
        handlers_serve(server, request);
        return true;
    }
    request->shell = shell;
    request->arrival = server->arrivals++;
    request_queue_push(&shell->queue, request);
    if (shell->held.request && execute_is(request) &&
        units_now() - shell->held.since < ABORT_WINDOW)
        shell->held.due = units_now() + ABORT_LULL;
    return true;
}

/* A notebook's cell does not run beside a widget's callback, which would cost it its number. */
static bool may_use_thread(struct server *server, const struct shell *shell)
{
    const struct request *request = shell->queue.first;
    return server->has_threads && !shell->running && handlers_can_run_beside(request) &&
           (shell != &server->shells.main || execute_is(server_running(server))) &&
           session_has_room_beside(server->session, PLACE_THREAD) &&
           is_due(server, server->busy_since + LONG_CELL);
}

static struct request *take_beside(struct server *server, struct shell *shell)
{
    unsigned besides = shell->running - (server_running(server)->shell == shell);
    struct request *request = NULL;
    enum job_place place = PLACE_LOOP;
    if (!shell->queue.first || shell->held.request || besides)
        return NULL;
    if (session_has_room_beside(server->session, PLACE_LOOP))
        request = request_queue_take(&shell->queue, handlers_is_comm);
    if (!request && may_use_thread(server, shell)) {
        request = request_queue_take(&shell->queue, NULL);
        place = PLACE_THREAD;
    }
    if (request)
        request->job.place = place;
    return request;
}

struct request *turns_take(struct server *server)
{
    struct request *request = NULL;
    shells_sweep(&server->shells);
    if (!server_running(server)) {
        struct shell *shell = shells_choose(&server->shells);
        return shell ? request_queue_take(&shell->queue, NULL) : NULL;
    }
    for (struct shell *shell = &server->shells.main; shell && !request; shell = shell->next)
        request = take_beside(server, shell);
    return request;
}

void turns_hold_reply(struct request *request, struct slice metadata, struct slice content)
{
    struct held_reply *held = &request->shell->held;
    *held = (struct held_reply){request, .since = units_now(), .due = units_now() + ABORT_LULL};
    buffer_append(&held->metadata, metadata);
    buffer_append(&held->content, content);
}

static void release_reply(struct server *server, struct shell *shell)
{
    struct held_reply *held = &shell->held;
    while (turns_receive(server, CHANNEL_SHELL))
        continue;
    for (struct request *queued = shell->queue.first; queued; queued = queued->next)
        queued->aborted |= execute_is(queued);
    server_conclude(server, held->request, buffer_slice(&held->metadata),
                    buffer_slice(&held->content));
    held->request = NULL;
    buffer_free(&held->metadata);
    buffer_free(&held->content);
}

bool turns_release_replies(struct server *server, bool all)
{
    bool has_released = false;
    for (struct shell *shell = &server->shells.main; shell; shell = shell->next) {
        if (shell->held.request && (all || is_due(server, shell->held.due))) {
            release_reply(server, shell);
            has_released = true;
        }
    }
    return has_released;
}
