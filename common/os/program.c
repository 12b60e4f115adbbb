#include "common/os/program.h"

#include "common/os/path.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static char link_path[64];

static void *allocate_for_jansson(size_t size)
{
    return alloc_resize(NULL, size, 1);
}

int program_init(bool is_main, struct error *error)
{
    /* A closed standard descriptor would be taken by a socket, which log lines would then go to. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return error_errno(error, "cannot open /dev/null");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a journal that cannot grow must not end the kernel */
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, no child can be waited for */
    json_set_alloc_funcs(allocate_for_jansson, free);
    snprintf(link_path, sizeof link_path, "/proc/%d/exe", getpid());
    if (!is_main)
        return 0;
    prctl(PR_SET_NAME, PROGRAM_NAME);
    const char *inherited = getenv(PROGRAM_LINK_VARIABLE);
    AUTO_FREE char *path = inherited ? alloc_string(inherited) : program_find(PROGRAM_NAME);
    unsetenv(PROGRAM_LINK_VARIABLE);
    int fd = open(path, O_PATH | O_CLOEXEC);
    snprintf(link_path, sizeof link_path, "/proc/%d/fd/%d", getpid(), fd);
    return fd < 0 ? error_errno(error, "cannot find %s", path) : 0;
}

const char *program_link(void)
{
    return link_path;
}

char *program_find(const char *name)
{
    char own[PATH_MAX] = "";
    ssize_t size = readlink("/proc/self/exe", own, sizeof own - 1);
    AUTO_FREE char *folder = path_parent(size > 0 ? own : "/");
    return path_join(folder, name);
}
