/*
 * Part of the library that each program of a sandbox loads. A broker cannot run a program or enter
 * a folder for its caller, and says EACCES if the host has it elsewhere. These then ask it where.
 * They run after a fork, where looking a symbol up could wait for ever, so they do without CALL.
 */
#include "worker/overlay/host_paths.h"

#include "sandbox/layers/attributes.h"
#include "worker/preload/preload.h"

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_FIRST_LINE 256
#define BLANKS " \t"

/* It leaves errno as it was. */
static bool find_on_host(const char *path, char place[PATH_MAX])
{
    int code = errno;
    long size = syscall(SYS_getxattr, path, ATTRIBUTE_HOST_PATH, place, PATH_MAX - 1);
    place[size < 0 ? 0 : size] = '\0';
    errno = code;
    return size > 0;
}

bool has_broker(void)
{
    static enum { UNKNOWN, WITHOUT, WITH } known;
    int code = errno;
    while (known == UNKNOWN) {
        long size = syscall(SYS_getxattr, "/", ATTRIBUTE_HOST_PATH, NULL, 0);
        known = size > 0 ? WITH : size < 0 && errno == EINTR ? UNKNOWN : WITHOUT;
    }
    errno = code;
    return known == WITH;
}

INTERPOSE(int, chdir, const char *path)
{
    char place[PATH_MAX];
    int result = (int)syscall(SYS_chdir, path);
    return result < 0 && errno == EACCES && find_on_host(path, place)
               ? (int)syscall(SYS_chdir, place)
               : result;
}

/* The first program of that name on the PATH, or else `name`. */
static const char *search(const char *name, char path[PATH_MAX])
{
    const char *folder = strchr(name, '/') ? NULL : getenv("PATH");
    for (; folder; folder = strchr(folder, ':'), folder += folder != NULL) {
        int size = (int)strcspn(folder, ":");
        struct stat status;
        snprintf(path, PATH_MAX, "%.*s/%s", size ? size : 1, size ? folder : ".", name);
        if (syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0 &&
            syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0 && S_ISREG(status.st_mode))
            return path;
    }
    return name;
}

/* A program and its arguments, as Linux is to get them. */
struct start {
    const char *program;
    char *const *arguments;
    char line[MAX_FIRST_LINE], place[PATH_MAX];
};

/* Linux would look for its interpreter on the host, and give that the host's path of the script. */
static void start_interpreter(struct start *self, char **room, size_t count)
{
    char *line = self->line;
    int file = (int)syscall(SYS_openat, AT_FDCWD, self->program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    syscall(SYS_read, file, line, sizeof self->line - 1);
    syscall(SYS_close, file);
    if (line[0] != '#' || line[1] != '!' ||
        syscall(SYS_faccessat, AT_FDCWD, self->program, X_OK) < 0)
        return;
    line[strcspn(line, "\n")] = '\0';
    char *interpreter = line + 2 + strspn(line + 2, BLANKS);
    char *end = interpreter + strcspn(interpreter, BLANKS);
    char *option = end + strspn(end, BLANKS);
    *end = '\0';
    char **next = room;
    *next++ = interpreter;
    if (*option)
        *next++ = option;
    *next++ = (char *)self->program;
    for (size_t i = 1; i < count; i++)
        *next++ = self->arguments[i];
    *next = NULL;
    self->program = interpreter;
    self->arguments = room;
}

static size_t count_of(char *const *arguments)
{
    size_t count = 0;
    while (arguments && arguments[count])
        count++;
    return count;
}

/* A macro, since the new arguments lie on its caller's stack. */
#define PREPARE(start, path, given)                                                                \
    struct start start = {.program = (path), .arguments = (given)};                                \
    if (has_broker())                                                                              \
    start_interpreter(&(start), alloca((count_of(given) + 4) * sizeof(char *)), count_of(given))

INTERPOSE(int, execve, const char *path, char *const *arguments, char *const *variables)
{
    PREPARE(start, path, arguments);
    syscall(SYS_execve, start.program, start.arguments, variables);
    if (errno == EACCES && find_on_host(start.program, start.place))
        syscall(SYS_execve, start.place, start.arguments, variables);
    return -1;
}

INTERPOSE(int, execv, const char *path, char *const *arguments)
{
    return observed_execve(path, arguments, environ);
}

/* The C library still gives the error, and has the shell run a script that names no interpreter. */
INTERPOSE(int, execvp, const char *name, char *const *arguments)
{
    char room[PATH_MAX], place[PATH_MAX];
    const char *path = has_broker() ? search(name, room) : "";
    if (strchr(path, '/') && observed_execve(path, arguments, environ) < 0 && errno == ENOEXEC &&
        find_on_host(path, place))
        name = place;
    return NEXT(int (*)(const char *, char *const *), "execvp")(name, arguments);
}

typedef int spawner(pid_t *, const char *, const posix_spawn_file_actions_t *,
                    const posix_spawnattr_t *, char *const *, char *const *);

INTERPOSE(int, posix_spawn, pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
          const posix_spawnattr_t *options, char *const *arguments, char *const *variables)
{
    PREPARE(start, path, arguments);
    spawner *next = NEXT(spawner *, "posix_spawn");
    int code = next(pid, start.program, actions, options, start.arguments, variables);
    return code == EACCES && find_on_host(start.program, start.place)
               ? next(pid, start.place, actions, options, start.arguments, variables)
               : code;
}

INTERPOSE(int, posix_spawnp, pid_t *pid, const char *name,
          const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *options,
          char *const *arguments, char *const *variables)
{
    char room[PATH_MAX];
    const char *path = has_broker() ? search(name, room) : "";
    return strchr(path, '/')
               ? observed_posix_spawn(pid, path, actions, options, arguments, variables)
               : NEXT(spawner *, "posix_spawnp")(pid, name, actions, options, arguments, variables);
}
