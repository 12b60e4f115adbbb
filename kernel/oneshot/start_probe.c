#include "kernel/oneshot/start_probe.h"

#include "kernel/worker/process.h"

/* Not the current folder, which may be unfit and says nothing about those of the notebooks. */
#define FOLDER "/usr/share"

struct probe {
    struct loop *loop;
    const struct policy *policy;
    struct error *error;
    int result;
};

static void on_message(void *context, const struct worker_message *message)
{
    struct probe *self = context;
    if (message->type == FRAME_READY)
        loop_quit(self->loop);
}

static void on_died(void *context, const struct exit_status *death)
{
    struct probe *self = context;
    AUTO_BUFFER cause = {0};
    exit_status_describe(death, &(struct crash_site){.policy = self->policy}, &cause);
    self->result = error_set(self->error, "the sandbox cannot start: %s", buffer_string(&cause));
    loop_quit(self->loop);
}

static void on_unfit_output(void *context, uint32_t request, const char *reason)
{
    (void)context;
    (void)request;
    log_line("an output was dropped: %s", reason);
}

static int try_here(struct probe *self, const struct python *python,
                    const struct strlist *arguments)
{
    static const struct process_events events = {on_message, on_unfit_output, .died = on_died};
    struct spec_extras extras = {.folder = FOLDER, .arguments = *arguments};
    struct policy policy = *self->policy;
    policy.files = policy.files == FILES_NONE ? FILES_NONE : FILES_SCRATCH;
    struct sandbox *sandbox = sandbox_new(self->loop, &policy, python, &extras, self->error);
    if (!sandbox)
        return -EINVAL;
    struct process process = {.clock = loop_clock(self->loop),
                              .ops = &SANDBOX_OPS,
                              .sandbox = sandbox,
                              .events = &events,
                              .context = self};
    process_start(&process);
    loop_run(self->loop);
    process_free(&process);
    return self->result;
}

int start_probe_run(const struct policy *policy, const struct python *python,
                    const struct strlist *worker_arguments, struct error *error)
{
    struct probe self = {loop_new(error), policy, error, 0};
    int result = self.loop ? try_here(&self, python, worker_arguments) : -ENOMEM;
    loop_free(self.loop);
    return result;
}
