#include "sandbox/pool/warm.h"

#include "common/frame.h"
#include "common/os/fd_passing.h"
#include "common/os/file_version.h"
#include "common/os/path.h"
#include "common/os/program.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>

#define MAX_MESSAGE_SIZE (64 * KIB)

enum { FD_LAUNCHER, FD_CONTROL, FD_STREAM, FD_SESSION_DIR, FD_LAYER };

/* So that an environment's python, python3 and python3.12 draw on one pool. */
static char *find_usual_name(const struct python *python)
{
    AUTO_FREE char *programs = path_parent(python->executable);
    AUTO_FREE char *prefix = path_parent(programs);
    AUTO_FREE char *usual = path_join(programs, "python3");
    AUTO_FREE char *real = path_resolve(python->executable);
    AUTO_FREE char *usual_real = path_resolve(usual);
    bool is_same = python->paths.count > 1 && !strcmp(prefix, python->paths.items[1]) &&
                   !strcmp(real, usual_real);
    return alloc_string(is_same ? usual : python->executable);
}

int warm_build_spec(struct spec *spec, const struct policy *policy, const struct python *python,
                    const struct spec_extras *purpose, uint32_t seed, struct error *error)
{
    struct spec_extras extras = {
        .folder = purpose->folder,
        .once = purpose->once,
        .apart = purpose->apart,
        .is_warm = true,
        .has_seed = true,
        .seed = seed,
        .arguments = purpose->once ? (struct strlist){0} : purpose->arguments,
    };
    AUTO_FREE char *executable = find_usual_name(python);
    AUTO_STRLIST paths = {0};
    for (size_t i = 0; i < python->paths.count; i++)
        strlist_add(&paths, i ? python->paths.items[i] : executable);
    int result = spec_build(spec, policy, &(struct python){executable, paths, python->bytecode},
                            &extras, error);
    spec->limits[LIMIT_TIMEOUT] = 0;
    return result;
}

/* What has been mounted stays, when another takes its name. */
static void append_identity(struct buffer *out, const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    buffer_printf(out, "%jx:%jx ", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
}

struct digest warm_find_pool_key(const struct spec *model, const char *folder_state)
{
    AUTO_BUFFER facts = {0};
    AUTO_FREE char *kept = alloc_format("%s/" SESSION_DIR_KEPT, folder_state);
    struct spec timeless = *model;
    timeless.since = 0;
    timeless.session_dir = timeless.folder_state = timeless.layer = timeless.bytecode = "";
    timeless.project_state = timeless.held = "";
    timeless.hidden = (struct strlist){0}; /* the client's are added at the hand-over */
    spec_encode(&timeless, &facts);
    buffer_printf(&facts, "%" PRIx64 " ", file_version_of_path(program_link()));
    cpu_set_t processors = {0};
    sched_getaffinity(0, sizeof processors, &processors);
    buffer_append(&facts, (struct slice){(const char *)&processors, sizeof processors});
    buffer_printf(&facts, "%d ", getpriority(PRIO_PROCESS, 0));
    append_identity(&facts, model->folder);
    append_identity(&facts, model->project);
    append_identity(&facts, kept);
    for (size_t i = 0; i < model->exposed.count; i++)
        append_identity(&facts, model->exposed.items[i]);
    for (char **mount = model->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        append_identity(&facts, mount[MOUNT_SOURCE]);
    return digest_of(buffer_slice(&facts));
}

static void append_word(struct buffer *words, const char *word)
{
    buffer_append(words, (struct slice){word, strlen(word) + 1});
}

void warm_append_launch_request(const struct spec *model, const struct spec *real,
                                struct buffer *payload)
{
    AUTO_BUFFER words = {0};
    for (size_t i = 0; i < real->env.count; i++)
        if (!strlist_contains(&model->env, real->env.items[i]))
            append_word(&words, real->env.items[i]);
    frame_append_part(payload, buffer_slice(&words));
    buffer_clear(&words);
    for (size_t i = real->once ? 1 : 0; i < real->command.count; i++)
        append_word(&words, real->command.items[i]);
    frame_append_part(payload, buffer_slice(&words));
}

bool warm_send(int socket, const struct warm *warm, const struct strlist *preload)
{
    const struct session_dir *session_dir = &warm->session_dir;
    AUTO_BUFFER bytes = {0};
    struct fd_passing passed = {{warm->handle.launcher, warm->handle.control, warm->handle.stream,
                                 session_dir->lock, session_dir->layer.lock},
                                session_dir->layer.path ? FD_LAYER + 1 : FD_LAYER};
    buffer_append_u32(&bytes, warm->seed);
    frame_append_part(&bytes, slice_of(session_dir->path));
    frame_append_part(&bytes, slice_of(session_dir->layer.path ? session_dir->layer.path : ""));
    for (size_t i = 0; i < preload->count; i++)
        frame_append_part(&bytes, slice_of(preload->items[i]));
    return fd_passing_send(socket, buffer_slice(&bytes), &passed) == 0;
}

bool warm_receive(int socket, struct warm *warm)
{
    AUTO_BUFFER bytes = {0};
    AUTO_FD_PASSING passed = {0};
    if (!fd_passing_receive(socket, MAX_MESSAGE_SIZE, &bytes, &passed) || passed.count < FD_LAYER)
        return false;
    struct slice rest = buffer_slice(&bytes);
    struct slice path;
    if (!slice_take_u32(&rest, &warm->seed) || !frame_take_part(&rest, &path))
        return false;
    int *fds = passed.fds;
    warm->handle = (struct launcher_handle){take_fd(&fds[FD_LAUNCHER]), take_fd(&fds[FD_CONTROL]),
                                            take_fd(&fds[FD_STREAM])};
    warm->session_dir =
        (struct session_dir){slice_copy(path), take_fd(&fds[FD_SESSION_DIR]), {NULL, -1}};
    if (frame_take_part(&rest, &path) && passed.count > FD_LAYER)
        warm->session_dir.layer = (struct layer){slice_copy(path), take_fd(&fds[FD_LAYER])};
    for (struct slice module; frame_take_part(&rest, &module);)
        strlist_adopt(&warm->preload, slice_copy(module));
    return true;
}
