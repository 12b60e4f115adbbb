/*
 * Part of the library that each program of a sandbox loads. A broker cannot run a program or enter
 * a folder for its caller, and says EACCES if the host has it elsewhere. These then ask it where.
 * They run after a fork, where looking a symbol up could wait for ever, so they do without CALL.
 */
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

/* The same for the first program of that name on the PATH. */
static bool search_on_host(const char *name, char place[PATH_MAX])
{
    int code = errno;
    char path[PATH_MAX];
    const char *folder = strchr(name, '/') ? NULL : getenv("PATH");
    for (; folder; folder = strchr(folder, ':'), folder += folder != NULL) {
        int size = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s/%s", size ? size : 1, size ? folder : ".", name);
        if (syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0)
            break;
    }
    errno = code;
    return (folder || strchr(name, '/')) && find_on_host(folder ? path : name, place);
}

static bool has_broker(void)
{
    char place[PATH_MAX];
    return find_on_host("/", place);
}

INTERPOSE(int, chdir, const char *path)
{
    char place[PATH_MAX];
    int result = (int)syscall(SYS_chdir, path);
    return result < 0 && errno == EACCES && find_on_host(path, place)
               ? (int)syscall(SYS_chdir, place)
               : result;
}

static void execute(const char *path, char *const *arguments, char *const *variables)
{
    char place[PATH_MAX];
    syscall(SYS_execve, path, arguments, variables);
    if (errno == EACCES && find_on_host(path, place))
        syscall(SYS_execve, place, arguments, variables);
}

/* Linux would look for its interpreter on the host, and give that the host's path of the script. */
static void execute_script(const char *path, char *const *arguments, char *const *variables)
{
    char line[MAX_FIRST_LINE] = "";
    int file = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    syscall(SYS_read, file, line, sizeof line - 1);
    syscall(SYS_close, file);
    if (line[0] != '#' || line[1] != '!' || syscall(SYS_faccessat, AT_FDCWD, path, X_OK) < 0)
        return;
    line[strcspn(line, "\n")] = '\0';
    char *program = line + 2 + strspn(line + 2, BLANKS);
    char *end = program + strcspn(program, BLANKS);
    char *option = end + strspn(end, BLANKS);
    *end = '\0';
    size_t count = 0;
    while (arguments[count])
        count++;
    char **all = memset(alloca((count + 4) * sizeof *all), 0, (count + 4) * sizeof *all);
    char **next = all;
    *next++ = program;
    if (*option)
        *next++ = option;
    *next++ = (char *)path;
    memcpy(next, arguments + (count > 0), (count - (count > 0)) * sizeof *all);
    execute(program, all, variables);
}

INTERPOSE(int, execve, const char *path, char *const *arguments, char *const *variables)
{
    if (arguments && has_broker())
        execute_script(path, arguments, variables);
    execute(path, arguments, variables);
    return -1;
}

INTERPOSE(int, execv, const char *path, char *const *arguments)
{
    return observed_execve(path, arguments, environ);
}

INTERPOSE(int, execvp, const char *name, char *const *arguments)
{
    char place[PATH_MAX];
    return NEXT(int (*)(const char *, char *const *),
                "execvp")(has_broker() && search_on_host(name, place) ? place : name, arguments);
}

typedef int spawner(pid_t *, const char *, const posix_spawn_file_actions_t *,
                    const posix_spawnattr_t *, char *const *, char *const *);

INTERPOSE(int, posix_spawn, pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
          const posix_spawnattr_t *options, char *const *arguments, char *const *variables)
{
    char place[PATH_MAX];
    spawner *next = NEXT(spawner *, "posix_spawn");
    int code = next(pid, path, actions, options, arguments, variables);
    return code == EACCES && find_on_host(path, place)
               ? next(pid, place, actions, options, arguments, variables)
               : code;
}

INTERPOSE(int, posix_spawnp, pid_t *pid, const char *name,
          const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *options,
          char *const *arguments, char *const *variables)
{
    char place[PATH_MAX];
    return NEXT(spawner *,
                "posix_spawnp")(pid, has_broker() && search_on_host(name, place) ? place : name,
                                actions, options, arguments, variables);
}
