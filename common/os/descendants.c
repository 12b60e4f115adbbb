#include "common/os/descendants.h"

#include "common/os/path.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATE_FIELD 3
#define PARENT_FIELD 4
#define ATTEMPTS 4

static void add_children(const char *pid, struct strlist *found)
{
    AUTO_FREE char *folder = alloc_format("/proc/%s/task", pid);
    AUTO_STRLIST tasks = path_list(AT_FDCWD, folder);
    for (size_t i = 0; i < tasks.count; i++) {
        AUTO_FREE char *path = alloc_format("%s/%s/children", folder, tasks.items[i]);
        AUTO_FREE char *text = path_read_setting(AT_FDCWD, path);
        for (struct slice rest = slice_of(text), word; slice_take_until(&rest, ' ', &word);)
            strlist_adopt(found, slice_copy(word));
    }
}

struct strlist descendants_list(pid_t ancestor)
{
    AUTO_FREE char *first = alloc_format("%d", ancestor);
    struct strlist found = {0};
    add_children(first, &found);
    for (size_t i = 0; i < found.count; i++)
        add_children(found.items[i], &found);
    return found;
}

long descendants_read_stat(pid_t task, int field)
{
    AUTO_FREE char *path = alloc_format("/proc/%d/stat", task);
    AUTO_FREE char *text = path_read_setting(AT_FDCWD, path);
    const char *space = strrchr(text, ')'); /* the name before it may hold anything */
    for (int i = STATE_FIELD; space && i <= field; i++)
        space = strchr(space + 1, ' ');
    return space ? strtol(space, NULL, 10) : -1;
}

bool descendants_include(pid_t ancestor, pid_t task)
{
    /* A parent may end on the way. */
    for (int attempt = 0; task > 0 && attempt < ATTEMPTS; attempt++) {
        long parent = descendants_read_stat(task, PARENT_FIELD);
        if (parent < 0)
            return false;
        while (parent > 1 && parent != ancestor)
            parent = descendants_read_stat((pid_t)parent, PARENT_FIELD);
        if (parent >= 0)
            return parent == ancestor;
    }
    return false;
}

void descendants_end(void)
{
    for (pid_t ended = 0; ended >= 0; poll(NULL, 0, 1)) {
        AUTO_STRLIST pids = descendants_list(getpid());
        for (size_t i = 0; i < pids.count; i++) {
            pid_t pid = (pid_t)strtol(pids.items[i], NULL, 10);
            if (pid > 1)
                kill(pid, SIGKILL);
        }
        while ((ended = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
            continue;
    }
}
