#include "kernel/mapping/mapper.h"

#include "common/json/jsontext.h"
#include "common/os/frame_socket.h"
#include "kernel/mapping/snippet.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/environment.h"
#include "sandbox/pool/template.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

/* With this much unsent, code that prints has to wait. */
#define BACKLOG_SIZE (16 * MIB)

struct entry {
    struct entry *next;
    struct mapper *mapper;
    uint32_t number;
    struct buffer code;
    struct snippet *snippet; /* NULL while it waits for the template */
    bool is_from_template;
};

struct mapper {
    struct loop *loop;
    struct policy policy;
    struct python python;
    struct frame_socket client;
    struct watch signals;
    struct template *template;
    uint32_t seed; /* the template's */
    bool awaits_template, is_template_unfit, is_paused;
    struct entry *entries;
};

static void on_message(void *context, struct slice message)
{
    struct entry *entry = context;
    frame_socket_send(&entry->mapper->client, 0, entry->number, message);
}

static void drop(struct entry *entry)
{
    struct entry **link = &entry->mapper->entries;
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    snippet_free(entry->snippet);
    buffer_free(&entry->code);
    free(entry);
}

static void fail(struct entry *entry, const char *cause)
{
    AUTO_BUFFER message = {0};
    buffer_append(&message, SLICE("[\"failure\","));
    jsontext_append_string(&message, slice_of(cause));
    buffer_append(&message, SLICE("]"));
    on_message(entry, buffer_slice(&message));
    drop(entry);
}

static void on_ended(void *context, const char *failure);

static void start(struct entry *entry)
{
    static const struct snippet_events events = {on_message, on_ended};
    struct mapper *self = entry->mapper;
    if (self->template && template_failure(self->template)) {
        fail(entry, template_failure(self->template));
        return;
    }
    const char *dump =
        self->template && !self->is_template_unfit ? template_dump(self->template) : NULL;
    struct spec_extras extras = {
        .folder = ".", .apart = true, .template = dump, .has_seed = dump, .seed = self->seed};
    struct error error;
    struct sandbox *sandbox =
        sandbox_new(self->loop, &self->policy, &self->python, &extras, &error);
    if (!sandbox) {
        fail(entry, error.text);
        return;
    }
    entry->is_from_template = dump;
    entry->snippet =
        snippet_new(self->loop, sandbox, &self->policy, buffer_slice(&entry->code), &events, entry);
    snippet_pause(entry->snippet, self->is_paused);
}

static void on_ended(void *context, const char *failure)
{
    struct entry *entry = context;
    if (failure && entry->is_from_template) {
        entry->mapper->is_template_unfit = true;
        snippet_free(entry->snippet);
        entry->snippet = NULL;
        start(entry);
    } else if (failure) {
        fail(entry, failure);
    } else {
        drop(entry);
    }
}

static void on_template_made(void *context)
{
    struct mapper *self = context;
    self->awaits_template = false;
    for (struct entry *entry = self->entries, *next; entry; entry = next) {
        next = entry->next;
        start(entry);
    }
}

static void on_request(void *context, const struct frame *frame)
{
    struct mapper *self = context;
    struct entry *entry = alloc_zeroed(sizeof *entry);
    struct entry **link = &self->entries;
    while (*link)
        link = &(*link)->next;
    *entry = (struct entry){.mapper = self, .number = frame->request};
    *link = entry;
    buffer_set(&entry->code, frame->payload);
    if (!jsontext_is_string(frame->payload))
        fail(entry, "the code is no JSON string");
    else if (!self->awaits_template)
        start(entry);
}

static void on_signal(void *context)
{
    struct mapper *self = context;
    loop_quit(self->loop);
}

static void on_client_gone(void *context, int code)
{
    (void)code;
    on_signal(context);
}

static bool follow_backlog(void *context)
{
    struct mapper *self = context;
    if (self->is_paused == (frame_socket_count_unsent(&self->client) > BACKLOG_SIZE))
        return false;
    self->is_paused = !self->is_paused;
    for (struct entry *entry = self->entries; entry; entry = entry->next)
        if (entry->snippet)
            snippet_pause(entry->snippet, self->is_paused);
    return false;
}

static void make_template(struct mapper *self)
{
    CLEANUP(spec_free) struct spec spec = {0};
    struct spec_extras extras = {
        .folder = ".", .apart = true, .has_seed = true, .seed = self->seed};
    self->awaits_template =
        spec_build(&spec, &self->policy, &self->python, &extras, ERROR_IGNORED) == 0;
    if (self->awaits_template)
        self->template = template_new(self->loop, &spec, on_template_made, self);
}

int mapper_run(struct loop *loop, int socket, const struct policy *policy, bool with_template,
               struct error *error)
{
    struct mapper self = {
        .loop = loop,
        .policy = *policy,
        .client = {.on_frame = on_request, .on_end = on_client_gone, .context = &self},
        .signals = {.callback = on_signal, .context = &self},
        .seed = environment_draw_seed(),
    };
    /* No later cell could use one. */
    self.policy.checkpoints = false;
    if (backend_find_python(&self.python, policy, false, error) < 0)
        return -ENOENT;
    AUTO_CLOSE int signals = loop_open_signals();
    loop_watch(loop, &self.signals, signals, EPOLLIN);
    /* For the launchers that tidy up by themselves. Unlike SIG_IGN, they do not inherit this. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDWAIT}, NULL);
    frame_socket_open(&self.client, loop, socket);
    if (with_template && backend_has_dumps(policy))
        make_template(&self);
    loop_before_wait(loop, follow_backlog, &self);
    loop_run(loop);
    while (self.entries)
        drop(self.entries);
    template_free(self.template);
    TEMP_FAILURE_RETRY(wait(NULL));
    frame_socket_free(&self.client);
    python_free(&self.python);
    return 0;
}
