#include "sandbox/python.h"

#include "common/path.h"
#include "common/units.h"
#include "sandbox/payload.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROBE_PATIENCE (20 * SECOND)
#define PROBE_MAX_OUTPUT (1 * MIB)

static const char HOW_TO_GET_ONE[] =
    "Install IPython into a Python 3.10 or later (`python3 -m pip install ipython`, `conda install "
    "ipython` or `sudo apt install python3-ipython`), or name one that has it with --python PATH.";

static int spawn_probe(const char *executable, int output, pid_t *pid)
{
    AUTO_FREE char *script = slice_copy(payload_probe());
    /* -E: the sandbox has no PYTHONPATH, and it could name code that a cell wrote. So could
     * site, which the probe therefore runs itself. */
    char *argv[] = {(char *)executable, "-E", "-S", "-c", script, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int code = posix_spawnp(pid, executable, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

static bool read_to_end(int fd, struct buffer *output)
{
    usec_t deadline = units_now() + PROBE_PATIENCE;
    for (usec_t now; (now = units_now()) < deadline && buffer_size(output) < PROBE_MAX_OUTPUT;) {
        struct pollfd ready = {.fd = fd, .events = POLLIN};
        if (poll(&ready, 1, (int)((deadline - now) / MSEC)) > 0 &&
            buffer_read(output, fd, 16 * KIB) <= 0)
            return true;
    }
    return false;
}

static int run_probe(const char *executable, struct buffer *output, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot create a pipe");
    AUTO_CLOSE int reader = ends[0];
    pid_t pid;
    int result = spawn_probe(executable, ends[1], &pid);
    close(ends[1]);
    if (result < 0) {
        errno = -result;
        return error_errno(error, "cannot run %s", executable);
    }
    if (!read_to_end(reader, output))
        kill(pid, SIGKILL);
    int status = 0;
    waitpid(pid, &status, 0);
    if (status != 0)
        buffer_clear(output);
    return 0;
}

static int try_python(struct python *python, const char *executable, bool plain,
                      struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};
    if (run_probe(executable, &output, error) < 0)
        return -ENOENT;
    AUTO_STRLIST struct strlist fields = {0};
    const char *text = buffer_string(&output);
    for (size_t at = 0; at < buffer_size(&output); at += strlen(text + at) + 1)
        strlist_add(&fields, text + at);
    if (fields.count < 3 || fields.items[1][0] != '/')
        return error_set(error, "%s is not a working Python 3", executable);
    if (*fields.items[0] && !plain)
        return error_set(error, "%s %s", executable, fields.items[0]);
    *python = (struct python){.executable = alloc_string(fields.items[1])};
    for (size_t i = 2; i < fields.count; i++)
        strlist_add(&python->paths, fields.items[i]);
    return 0;
}

static void add_candidate(struct strlist *candidates, const char *folder)
{
    /* A relative folder depends on the working folder, whose files are not trusted. */
    if (folder[0] != '/')
        return;
    static const char *const names[] = {"python3", "python"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", folder, names[i]);
        if (access(path, X_OK) == 0) {
            strlist_add(candidates, path);
            return;
        }
    }
}

static void list_candidates(struct strlist *candidates)
{
    static const char *const environments[] = {"VIRTUAL_ENV", "CONDA_PREFIX"};
    for (size_t i = 0; i < COUNT_OF(environments); i++) {
        const char *prefix = getenv(environments[i]);
        AUTO_FREE char *bin = prefix && *prefix ? alloc_format("%s/bin", prefix) : NULL;
        if (bin)
            add_candidate(candidates, bin);
    }
    const char *search_path = getenv("PATH");
    AUTO_FREE char *folders = alloc_string(search_path ? search_path : "/usr/bin");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        add_candidate(candidates, folder);
}

int python_find(struct python *python, const char *wanted, bool plain, struct error *error)
{
    if (wanted) {
        if (try_python(python, wanted, plain, error) == 0)
            return 0;
        error_wrap(error, "--python");
        return plain ? -ENOENT : error_advise(error, HOW_TO_GET_ONE);
    }
    AUTO_STRLIST struct strlist candidates = {0};
    AUTO_BUFFER struct buffer reasons = {0};
    list_candidates(&candidates);
    for (size_t i = 0; i < candidates.count; i++) {
        if (try_python(python, candidates.items[i], plain, error) == 0)
            return 0;
        buffer_printf(&reasons, "\n  %s", error->text);
    }
    if (plain)
        return error_set(
            error, "found no Python in the active environment or on PATH; name one with --python");
    error_set(error, "found no Python with IPython in the active environment or on PATH%.1200s",
              buffer_string(&reasons));
    return error_advise(error, HOW_TO_GET_ONE);
}

void python_free(struct python *python)
{
    alloc_free_at(&python->executable);
    strlist_free(&python->paths);
}
