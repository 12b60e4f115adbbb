/* `redoubt context`: asks a live kernel for its state. */
#include "kernel/context/context.h"
#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "kernel/cli/command.h"
#include "kernel/client/kernel_manager.h"

#include <unistd.h>

#define PATIENCE (20 * SECOND)
/* Connection files outlive kernels that were killed, so only the newest are tried, side by side. */
#define MAX_CANDIDATES 32

enum { OPTION_EXISTING, OPTION_JSON, OPTION_BUDGET, OPTION_CELL };

static const struct option OPTIONS[] = {
    [OPTION_EXISTING] = {"existing", 0, "FILE",
                         "its connection file (the newest live Redoubt kernel)"},
    [OPTION_JSON] = {"json", 0, NULL, "print JSON in place of text"},
    [OPTION_BUDGET] = {"budget", 0, "CHARS", "the most that is printed (4000)"},
    [OPTION_CELL] = {"cell", 0, "ID", "put first what concerns the cell with this id"},
    {NULL, 0, NULL, NULL},
};

struct query {
    struct loop *loop;
    struct slice content;
    struct client_request request;
    bool as_json;
    struct candidate {
        struct query *query;
        struct kernel_manager *manager;
        enum { CANDIDATE_SILENT, CANDIDATE_READY, CANDIDATE_ASKED, CANDIDATE_LOST } state;
    } candidates[MAX_CANDIDATES];
    size_t count;
    struct timer grace, deadline;
    bool impatient; /* a newer one that is still silent is taken for dead */
    struct error *error;
    int result;
};

static void end(struct query *self, int result)
{
    self->result = result;
    loop_quit(self->loop);
}

static void ask_newest(struct query *self)
{
    bool any_silent = false;
    for (struct candidate *each = self->candidates; each < self->candidates + self->count; each++) {
        any_silent |= each->state == CANDIDATE_SILENT;
        if (each->state == CANDIDATE_ASKED || (any_silent && !self->impatient))
            return;
        if (each->state == CANDIDATE_READY) {
            each->state = CANDIDATE_ASKED;
            client_ask(kernel_manager_client(each->manager), &self->request,
                       "redoubt_context_request", SLICE("{}"), self->content);
            return;
        }
    }
    if (!any_silent)
        end(self, -ENOENT);
}

static void on_grace_over(void *context)
{
    struct query *self = context;
    self->impatient = true;
    ask_newest(self);
}

static void on_deadline(void *context)
{
    struct query *self = context;
    end(self, error_set(self->error, "the kernel does not answer"));
}

static void on_ready(void *context, struct slice info)
{
    struct candidate *self = context;
    (void)info;
    self->state = CANDIDATE_READY;
    ask_newest(self->query);
}

static void on_lost(void *context, const char *cause)
{
    struct candidate *self = context;
    self->state = CANDIDATE_LOST;
    error_set(self->query->error, "%s", cause);
    ask_newest(self->query);
}

static void on_done(void *context)
{
    struct query *query = context;
    struct slice reply = buffer_slice(&query->request.reply);
    AUTO_BUFFER text = {0};
    struct slice json = jsontext_member(reply, "context");
    if (json.size && query->as_json)
        buffer_printf(&text, "%.*s\n", SLICE_ARGS(json));
    else
        jsontext_append_decoded(&text, jsontext_member(reply, json.size ? "text" : "evalue"));
    if (!json.size)
        end(query, error_set(query->error, "%s", buffer_string(&text)));
    else
        end(query,
            buffer_write(&text, STDOUT_FILENO) < 0 ? error_errno(query->error, "cannot print") : 0);
}

static int ask(struct query *self, const struct strlist *files)
{
    static const struct client_events events = {on_ready, NULL, on_lost};
    for (size_t i = 0; i < files->count && self->count < MAX_CANDIDATES; i++) {
        struct candidate *candidate = &self->candidates[self->count];
        candidate->query = self;
        candidate->manager =
            kernel_manager_attach(self->loop, files->items[i], &events, candidate, self->error);
        self->count += candidate->manager != NULL;
    }
    self->request = (struct client_request){.done = on_done, .context = self};
    self->grace = (struct timer){.callback = on_grace_over, .context = self};
    self->deadline = (struct timer){.callback = on_deadline, .context = self};
    loop_start_timer(self->loop, &self->grace, self->count ? 500 * MSEC : 0);
    loop_start_timer(self->loop, &self->deadline, PATIENCE);
    loop_run(self->loop);
    for (size_t i = 0; i < self->count; i++)
        kernel_manager_free(self->candidates[i].manager);
    buffer_free(&self->request.reply);
    buffer_free(&self->request.metadata);
    return self->result;
}

static int run(struct arguments *arguments, struct error *error)
{
    const char *const *values = arguments->values;
    struct context_options options = {values[OPTION_BUDGET]
                                          ? jsontext_count(slice_of(values[OPTION_BUDGET]), 0)
                                          : CONTEXT_DEFAULT_BUDGET,
                                      SLICE("")};
    if (context_check_options(&options, error) < 0) {
        log_line("--budget: %s", error->text);
        return EXIT_USAGE;
    }
    AUTO_BUFFER content = {0};
    jsontree_append_new(
        &content,
        json_pack("{s:I, s:o}", "budget", (json_int_t)options.budget, "cell_id",
                  jsontree_string(slice_of(values[OPTION_CELL] ? values[OPTION_CELL] : ""))));
    AUTO_STRLIST files = {0};
    if (values[OPTION_EXISTING])
        strlist_add(&files, values[OPTION_EXISTING]);
    else
        kernel_manager_list_files(&files);
    struct query query = {.loop = loop_new(error),
                          .content = buffer_slice(&content),
                          .as_json = values[OPTION_JSON] != NULL,
                          .error = error};
    int result = query.loop ? ask(&query, &files) : -ENOMEM;
    loop_free(query.loop);
    if (result != -ENOENT || values[OPTION_EXISTING])
        return result;
    error_set(error, "no live Redoubt kernel has a connection file in Jupyter's runtime folder");
    return error_advise(error, "Open a notebook with one, or give its file with --existing.");
}

const struct command COMMAND_CONTEXT = {
    .name = "context",
    .usage = "[--existing FILE] [--json] [--budget CHARS] [--cell ID]",
    .summary = "Print the true state of a live kernel, for an assistant.",
    .options = OPTIONS,
    .run = run,
};
