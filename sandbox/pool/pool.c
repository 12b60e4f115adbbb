#include "sandbox/pool/pool.h"

#include "common/frame.h"
#include "common/os/idmap.h"
#include "common/os/path.h"
#include "sandbox/backends/runtime_ns.h"
#include "sandbox/launcher/launcher.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/environment.h"
#include "sandbox/pool/socket.h"
#include "sandbox/pool/template.h"
#include "sandbox/pool/warm.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

/* So that a short run has the processors to itself. */
#define REFILL_DELAY (30 * MSEC)
#define RETRY_DELAY (5 * SECOND)
#define WARMING_PATIENCE (300 * SECOND)

/* What the sandboxes of one kind start from. */
struct origin {
    struct template *template; /* or NULL */
    struct digest pool_key;
    uint32_t seed;
    bool has_served, is_unfit;
};

struct place {
    struct pool *pool;
    const struct pool_kind *kind;
    struct origin *origin;
    enum { PLACE_EMPTY, PLACE_WARMING, PLACE_WARM } state;
    struct spec spec;
    struct warm warm;
    struct digest pool_key;
    struct watch stream;
};

struct pool {
    struct loop *loop;
    const struct pool_events *events;
    void *context;
    char *folder, *folder_state;
    struct place *places; /* the kinds take turns */
    size_t count;
    uint32_t seed; /* of all its kernels, so that one which is restarted can draw on it again */
    struct origin origins[POOL_MAX_KINDS];
    bool has_been_full, awaits_template;
    struct watch listener;
    struct timer refill;
};

static struct place *find_place(const struct pool *self, unsigned state)
{
    for (size_t i = 0; i < self->count; i++)
        if (self->places[i].state == state)
            return &self->places[i];
    return NULL;
}

static void clear(struct place *place, bool handed_over)
{
    loop_watch(place->pool->loop, &place->stream, place->stream.fd, 0);
    launcher_handle_cut(&place->warm.handle, !handed_over);
    if (handed_over)
        session_dir_release(&place->warm.session_dir);
    else
        session_dir_close(&place->warm.session_dir, &place->spec);
    spec_free(&place->spec);
    *place = (struct place){
        .pool = place->pool, .kind = place->kind, .origin = place->origin, .warm = WARM_NONE};
}

static void drop_template(struct origin *origin)
{
    template_free(origin->template);
    *origin = (struct origin){0};
}

/* A Python that comes from a template ends at once if its modules have changed since. */
static void blame_template(struct place *place)
{
    bool has_served = place->origin->has_served;
    clear(place, false);
    drop_template(place->origin);
    place->origin->is_unfit = !has_served;
    loop_start_timer(place->pool->loop, &place->pool->refill, 0);
}

static void fail(struct place *place, const char *cause)
{
    struct pool *self = place->pool;
    clear(place, false);
    if (place->origin->template && template_failure(place->origin->template))
        drop_template(place->origin);
    if (!find_place(self, PLACE_WARMING))
        loop_start_timer(self->loop, &self->refill, RETRY_DELAY);
    if (self->has_been_full)
        log_line("a warm sandbox has failed: %s", cause);
    else
        self->events->failed(self->context, cause);
}

static void append_texts(struct buffer *out, int socket, uint32_t type)
{
    AUTO_BUFFER bytes = {0};
    struct frame frame;
    while (buffer_size(&bytes) < MIB && buffer_read(&bytes, socket, 64 * KIB) > 0)
        continue;
    for (struct slice rest = buffer_slice(&bytes); frame_take(&rest, &frame) > 0;)
        if (frame.type == type)
            buffer_append(out, frame.payload);
}

/* The frames are left for the client. */
static bool has_started(int stream)
{
    char bytes[16 * KIB];
    ssize_t size = recv(stream, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
    struct frame frame;
    for (struct slice rest = {bytes, (size_t)GREATER(size, 0)}; frame_take(&rest, &frame) > 0;)
        if (frame.type == FRAME_READY)
            return true;
    return false;
}

static void on_stream(void *context)
{
    struct place *place = context;
    const struct launcher_handle *handle = &place->warm.handle;
    if (poll(&(struct pollfd){handle->stream, POLLRDHUP, 0}, 1, 0) == 0) {
        if (place->state == PLACE_WARMING && has_started(handle->stream)) {
            place->state = PLACE_WARM;
            place->origin->has_served = true;
            loop_start_timer(place->pool->loop, &place->pool->refill, 0);
        }
        return;
    }
    if (place->state == PLACE_WARMING && *place->spec.template) {
        blame_template(place);
        return;
    }
    AUTO_BUFFER cause = {0};
    shutdown(handle->control, SHUT_WR);
    append_texts(&cause, handle->stream, FRAME_STDERR);
    append_texts(&cause, handle->control, LAUNCHER_FAILURE);
    runtime_ns_append_last_words(place->spec.session_dir, &cause);
    fail(place, buffer_size(&cause) ? buffer_string(&cause) : "it was ended");
}

static int build_spec(const struct place *place, uint32_t seed, struct spec *spec,
                      struct error *error)
{
    const struct pool_kind *kind = place->kind;
    struct spec_extras purpose = {
        .folder = place->pool->folder, .once = kind->once, .apart = kind->apart};
    CLEANUP(python_free) struct python python = {0};
    int result = backend_find_python(&python, &kind->policy, kind->once, error);
    return result < 0 ? result
                      : warm_build_spec(spec, &kind->policy, &python, &purpose, seed, error);
}

static int find_pool_key(const struct place *place, struct digest *pool_key, struct error *error)
{
    CLEANUP(spec_free) struct spec model = {0};
    int result = build_spec(place, 0, &model, error);
    if (result == 0)
        *pool_key = warm_find_pool_key(&model, place->pool->folder_state);
    return result;
}

static bool is_like(const struct place *place, const struct digest *pool_key)
{
    return !memcmp(&place->pool_key, pool_key, sizeof *pool_key);
}

static void on_template_made(void *context)
{
    struct pool *self = context;
    self->awaits_template = false;
    loop_start_timer(self->loop, &self->refill, 0);
}

/* A bare Python starts as quickly as a dump loads, and then has a seed for hashes of its own. */
static bool wants_template(const struct place *place)
{
    const struct pool_kind *kind = place->kind;
    return backend_has_dumps(&kind->policy) && (!kind->once || kind->policy.preload.count) &&
           !place->origin->is_unfit;
}

static int warm_up(struct place *place, struct error *error)
{
    struct spec *spec = &place->spec;
    struct warm *warm = &place->warm;
    struct origin *origin = place->origin;
    if (find_pool_key(place, &place->pool_key, error) < 0)
        return -EIO;
    if (origin->template && !is_like(place, &origin->pool_key))
        drop_template(origin);
    const char *dump = origin->template ? template_dump(origin->template) : NULL;
    warm->seed = !place->kind->once ? place->pool->seed
                 : dump             ? origin->seed
                                    : environment_draw_seed();
    if (build_spec(place, warm->seed, spec, error) < 0)
        return -EIO;
    environment_add_preload(spec, &place->kind->policy.preload);
    if (!origin->template && wants_template(place)) {
        place->pool->awaits_template = true;
        *origin =
            (struct origin){template_new(place->pool->loop, spec, on_template_made, place->pool),
                            place->pool_key, .seed = warm->seed};
        return 0;
    }
    if (dump) {
        free(spec->template);
        spec->template = alloc_string(dump);
    }
    if (backend_has_dumps(&place->kind->policy) && place->kind->policy.preload.count)
        template_equip(spec);
    if (session_dir_open(&warm->session_dir, spec, &(struct layer_owner){.is_pool = true}, NULL,
                         error) < 0)
        return -EIO;
    if (!spec->once) {
        free(spec->saved);
        spec->saved = alloc_format("%s/" SESSION_DIR_SAVED, spec->session_dir);
        if (idmap_make_folder(spec->saved, 0700, error) < 0)
            return -EIO;
    }
    if (launcher_handle_start(spec, &warm->handle, error) < 0)
        return -EIO;
    place->state = PLACE_WARMING;
    place->stream = (struct watch){.callback = on_stream, .context = place};
    loop_watch(place->pool->loop, &place->stream, warm->handle.stream, EPOLLIN | EPOLLET);
    return 0;
}

/* One at a time. */
static void refill(void *context)
{
    struct pool *self = context;
    struct place *place = find_place(self, PLACE_WARMING);
    struct error error;
    if (self->awaits_template)
        return;
    if (place) {
        fail(place, "Python has not started in time");
    } else if ((place = find_place(self, PLACE_EMPTY))) {
        loop_start_timer(self->loop, &self->refill, WARMING_PATIENCE);
        if (warm_up(place, &error) < 0)
            fail(place, error.text);
    } else if (!self->has_been_full) {
        self->has_been_full = true;
        self->events->full(self->context);
    }
}

static bool serve(struct pool *self, int socket, const struct warm_wish *wish)
{
    for (struct place *place = self->places; place < self->places + self->count; place++) {
        if (place->state != PLACE_WARM || !is_like(place, &wish->pool_key) ||
            (wish->has_seed && wish->seed != place->warm.seed))
            continue;
        if (warm_send(socket, &place->warm, &place->kind->policy.preload))
            clear(place, true);
        return true;
    }
    return false;
}

/* As when the folder has been replaced, or Python has new paths. */
static void clear_outdated(struct pool *self)
{
    for (struct place *place = self->places; place < self->places + self->count; place++) {
        struct digest now;
        if (place->state == PLACE_WARM &&
            (find_pool_key(place, &now, ERROR_IGNORED) < 0 || !is_like(place, &now)))
            clear(place, false);
    }
}

static void on_client(void *context)
{
    struct pool *self = context;
    AUTO_CLOSE int socket = pool_socket_accept(self->listener.fd);
    struct warm_wish wish;
    if (recv(socket, &wish, sizeof wish, 0) != sizeof wish)
        return;
    if (!serve(self, socket, &wish)) {
        alloc_close_at(&socket);
        clear_outdated(self);
    }
    if (!self->refill.running)
        loop_start_timer(self->loop, &self->refill, REFILL_DELAY);
}

struct pool *pool_new(struct loop *loop, const struct pool_kind *kinds, size_t kind_count,
                      size_t size, const struct pool_events *events, void *context,
                      struct error *error)
{
    AUTO_FREE char *folder = path_resolve(".");
    AUTO_FREE char *folder_state = state_dir_of_folder(folder, error);
    int listener = folder_state ? pool_socket_open(folder_state, error) : -1;
    if (listener < 0)
        return NULL;
    struct pool *self = alloc_zeroed(sizeof *self);
    *self = (struct pool){
        .loop = loop,
        .events = events,
        .context = context,
        .folder = alloc_string(folder),
        .folder_state = alloc_string(folder_state),
        .places = alloc_resize(NULL, kind_count * size, sizeof *self->places),
        .count = kind_count * size,
        .seed = environment_draw_seed(),
        .listener = {.callback = on_client, .context = self},
        .refill = {.callback = refill, .context = self},
    };
    for (size_t i = 0; i < self->count; i++)
        self->places[i] = (struct place){.pool = self,
                                         .kind = &kinds[i % kind_count],
                                         .origin = &self->origins[i % kind_count],
                                         .warm = WARM_NONE};
    loop_watch(loop, &self->listener, listener, EPOLLIN);
    loop_start_timer(loop, &self->refill, 0);
    return self;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    loop_stop_timer(pool->loop, &pool->refill);
    loop_watch(pool->loop, &pool->listener, pool->listener.fd, 0);
    pool_socket_close(pool->folder_state, pool->listener.fd);
    for (size_t i = 0; i < pool->count; i++)
        clear(&pool->places[i], false);
    for (size_t i = 0; i < COUNT_OF(pool->origins); i++)
        drop_template(&pool->origins[i]);
    free(pool->places);
    free(pool->folder);
    free(pool->folder_state);
    free(pool);
}
