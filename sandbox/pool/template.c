#include "sandbox/pool/template.h"

#include "common/os/frame_socket.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/launcher/launcher.h"
#include "sandbox/launcher/launcher_handle.h"
#include "sandbox/policy/state_dir.h"
#include "sandbox/snapshots/dump_file.h"
#include "sandbox/state/session_dir.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE (120 * SECOND)
#define MAX_FAILURE_SIZE 1500
/* As in worker/site/redoubt_preload.py and redoubt_template.py. */
#define CANNOT_PRELOAD 125
#define WRITTEN_DUMP SESSION_DIR_TMP "/.template"

struct template
{
    struct loop *loop;
    struct spec spec;
    struct session_dir session_dir; /* it holds the dump */
    struct launcher_handle handle;
    struct frame_socket stream, control;
    struct timer over;
    loop_callback *made;
    void *context;
    struct buffer last_words;
    int exit_code;    /* or -1 */
    bool has_written; /* to the project, where its copies would miss that */
    char *dump, *failure;
};

static void on_frame(void *context, const struct frame *frame)
{
    struct template *self = context;
    struct slice payload = frame->payload;
    uint32_t status;
    if (frame->type == FRAME_STDERR) {
        buffer_append(&self->last_words, payload);
        size_t size = buffer_size(&self->last_words);
        buffer_consume(&self->last_words, size - LESSER(size, MAX_FAILURE_SIZE));
    } else if (frame->type == FRAME_EXITED && slice_take_u32(&payload, &status) &&
               WIFEXITED(status)) {
        self->exit_code = WEXITSTATUS(status);
    }
}

static bool note_write(void *context, const struct tree_entry *entry)
{
    struct template *self = context;
    AUTO_FREE char *real = path_join(self->spec.project, entry->path);
    if (!strcmp(entry->name, "__pycache__"))
        return false;
    self->has_written |= !S_ISDIR(entry->status.st_mode) || access(real, F_OK) < 0;
    return true;
}

static void on_stream_end(void *context, int code)
{
    struct template *self = context;
    AUTO_FREE char *upper = path_join(self->spec.layer, LAYER_UPPER);
    (void)code;
    tree_walk(AT_FDCWD, upper, false, note_write, self);
    frame_socket_send(&self->control, LAUNCHER_END, 0, SLICE(""));
}

static void ignore_report(void *context, const struct frame *frame)
{
    (void)context;
    (void)frame;
}

static void on_launcher_end(void *context, int code)
{
    struct template *self = context;
    (void)code;
    loop_start_timer(self->loop, &self->over, 0);
}

/* No process of the sandbox is left, and no other sandbox can write to this folder. */
static void take_dump(struct template *self)
{
    int folder = self->session_dir.lock;
    struct stat status;
    if (renameat(folder, WRITTEN_DUMP, folder, DUMP_FILE) < 0)
        return;
    AUTO_CLOSE int file = openat(folder, DUMP_FILE, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && fchmod(file, 0444) == 0 &&
        dump_file_add_hole(file, (uint64_t)status.st_size))
        self->dump = path_join(self->session_dir.path, DUMP_FILE);
}

static void end_sandbox(struct template *self)
{
    loop_stop_timer(self->loop, &self->over);
    frame_socket_close(&self->stream);
    frame_socket_close(&self->control);
    launcher_handle_cut(&self->handle, true);
}

static void on_over(void *context)
{
    struct template *self = context;
    end_sandbox(self);
    layer_close(&self->session_dir.layer);
    if (self->exit_code == 0 && !self->has_written)
        take_dump(self);
    else if (self->exit_code == CANNOT_PRELOAD)
        self->failure = slice_copy(slice_trim(buffer_slice(&self->last_words), "\n"));
    self->made(self->context);
}

/* It takes along what it has put into the folders that each sandbox has for itself. */
static void ask_for_dump(struct spec *spec)
{
    bool holds_home = path_within(spec->home, spec->project);
    const char *home = holds_home ? SPEC_SPARE_HOME : spec->own_home;
    strlist_adopt(&spec->env,
                  alloc_format("REDOUBT_TEMPLATE=%s\n/dev/shm\n%s\n%s\n%s",
                               path_within("/tmp", spec->project) ? SPEC_SPARE_TMP : "/tmp",
                               spec_keeps_home(spec) ? "" : home,
                               spec->apart || spec->once ? SPEC_KEPT : "",
                               spec->files == FILES_NONE ? spec->folder : ""));
}

void template_equip(struct spec *spec)
{
    AUTO_STRLIST plain = spec->command;
    spec->command = (struct strlist){0};
    if (spec->once)
        strlist_add(&spec->command, INIT_WITH_DUMPS);
    strlist_extend(&spec->command, &plain);
}

struct template *template_new(struct loop *loop, struct spec *spec, loop_callback *made,
                              void *context)
{
    struct template *self = alloc_zeroed(sizeof *self);
    *self = (struct template){
        .loop = loop,
        .spec = *spec,
        .handle = LAUNCHER_HANDLE_NONE,
        .stream = {.on_frame = on_frame, .on_end = on_stream_end, .context = self},
        .control = {.on_frame = ignore_report, .on_end = on_launcher_end, .context = self},
        .over = {.callback = on_over, .context = self},
        .made = made,
        .context = context,
        .exit_code = -1,
    };
    *spec = (struct spec){0};
    ask_for_dump(&self->spec);
    template_equip(&self->spec);
    strlist_free(&self->spec.ports);
    /* A sandbox that starts without it meets the same error, and tells of it. */
    bool has_started =
        session_dir_open(&self->session_dir, &self->spec, &(struct layer_owner){.is_pool = true},
                         NULL, ERROR_IGNORED) == 0 &&
        launcher_handle_start(&self->spec, &self->handle, ERROR_IGNORED) == 0;
    if (has_started) {
        frame_socket_open(&self->control, loop, take_fd(&self->handle.control));
        frame_socket_open(&self->stream, loop, take_fd(&self->handle.stream));
    }
    loop_start_timer(loop, &self->over, has_started ? PATIENCE : 0);
    return self;
}

const char *template_dump(const struct template *self)
{
    return self->dump;
}

const char *template_failure(const struct template *self)
{
    return self->failure;
}

void template_free(struct template *self)
{
    if (!self)
        return;
    end_sandbox(self);
    frame_socket_free(&self->stream);
    frame_socket_free(&self->control);
    session_dir_close(&self->session_dir, &self->spec);
    spec_free(&self->spec);
    buffer_free(&self->last_words);
    free(self->dump);
    free(self->failure);
    free(self);
}
