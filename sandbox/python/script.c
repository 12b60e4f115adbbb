#include "sandbox/python/script.h"

#include "common/os/spawn.h"
#include "common/units.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATIENCE (20 * SECOND)
#define MAX_OUTPUT (8 * MIB)

static bool read_to_end(int fd, struct buffer *output)
{
    usec_t deadline = units_now() + PATIENCE;
    for (usec_t now; (now = units_now()) < deadline && buffer_size(output) < MAX_OUTPUT;) {
        struct pollfd ready = {.fd = fd, .events = POLLIN};
        if (poll(&ready, 1, (int)((deadline - now) / MSEC)) > 0 &&
            buffer_read(output, fd, 64 * KIB) <= 0)
            return true;
    }
    return false;
}

int script_run(const char *executable, struct slice script, struct slice input,
               struct buffer *output, struct error *error)
{
    int ends[2];
    AUTO_CLOSE int file = memfd_create("input", MFD_CLOEXEC);
    if (file < 0 || pwrite(file, input.data, input.size, 0) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot create a pipe");
    AUTO_CLOSE int reader = ends[0];
    AUTO_FREE char *text = slice_copy(script);
    /* -E: the sandbox has no PYTHONPATH, and it could name code that a cell wrote. So could
     * site, which the probe therefore runs itself. */
    char *argv[] = {(char *)executable, "-E", "-S", "-c", text, NULL};
    pid_t pid = spawn_start(&(struct spawn){argv, .fds = {file, ends[1], SPAWN_NULL}});
    alloc_close_at(&ends[1]);
    if (pid < 0)
        return error_errno(error, "cannot run %s", executable);
    if (!read_to_end(reader, output))
        kill(pid, SIGKILL);
    int status = spawn_wait(pid);
    if (status != 0)
        buffer_clear(output);
    return 0;
}
