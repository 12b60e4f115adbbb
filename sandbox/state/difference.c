#include "sandbox/state/difference.h"

#include "common/buffer.h"
#include "common/os/spawn.h"
#include "common/os/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

static void print_line(FILE *out, struct slice line)
{
    AUTO_BUFFER masked = {0};
    /* That of a CRLF hides nothing. */
    bool returns = line.size && line.data[line.size - 1] == '\r';
    buffer_append_masked(&masked, slice_head(line, line.size - returns));
    fprintf(out, "%s%s\n", buffer_string(&masked), returns ? "\r" : "");
}

static void say(FILE *out, const char *path, const char *what, const char *detail)
{
    AUTO_FREE char *line = alloc_format("%s: %s%s", path, what, detail);
    print_line(out, slice_of(line));
}

static pid_t spawn_diff(const char *path, int lower, int upper, int output)
{
    AUTO_BUFFER name = {0};
    buffer_append_masked(&name, slice_of(path));
    AUTO_FREE char *old_label = alloc_format("--label=a/%s", buffer_string(&name));
    AUTO_FREE char *new_label = alloc_format("--label=b/%s", buffer_string(&name));
    AUTO_FREE char *old_file =
        lower < 0 ? alloc_string("/dev/null") : alloc_format("/proc/%d/fd/%d", getpid(), lower);
    AUTO_FREE char *new_file =
        upper < 0 ? alloc_string("/dev/null") : alloc_format("/proc/%d/fd/%d", getpid(), upper);
    char *argv[] = {"diff",
                    "-u",
                    lower < 0 ? "--label=/dev/null" : old_label,
                    upper < 0 ? "--label=/dev/null" : new_label,
                    old_file,
                    new_file,
                    NULL};
    return spawn_start(&(struct spawn){argv, .fds[STDOUT_FILENO] = output});
}

static void print_lines(FILE *out, int fd)
{
    AUTO_BUFFER text = {0};
    for (ssize_t count; (count = buffer_read(&text, fd, 64 * KIB)) > 0;) {
        struct slice rest = buffer_slice(&text);
        const char *last = memrchr(rest.data + rest.size - count, '\n', (size_t)count);
        size_t whole = last ? (size_t)(last - rest.data) + 1 : 0;
        for (struct slice lines = slice_head(rest, whole), line; slice_take_line(&lines, &line);)
            print_line(out, line);
        buffer_consume(&text, whole);
    }
}

/* Returns whether the contents differ, or a negative errno. */
static int print_contents(FILE *out, const char *path, int lower, int upper, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot create a pipe");
    AUTO_CLOSE int reader = ends[0];
    pid_t pid = spawn_diff(path, lower, upper, ends[1]);
    alloc_close_at(&ends[1]);
    if (pid < 0)
        return error_errno(error, "cannot run diff");
    print_lines(out, reader);
    int status = spawn_wait(pid);
    return WIFEXITED(status) && WEXITSTATUS(status) <= 1 ? WEXITSTATUS(status)
                                                         : error_set(error, "diff failed");
}

struct doomed {
    FILE *out;
    const char *folder;
};

static bool print_doomed(void *context, const struct tree_entry *entry)
{
    const struct doomed *doomed = context;
    AUTO_FREE char *path = alloc_format("%s/%s", doomed->folder, entry->path);
    say(doomed->out, path, "deleted", "");
    return true;
}

static void print_lower_kind(FILE *out, const struct scan *scan, const struct change *change)
{
    char text[PATH_MAX];
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(scan->lower.real, change->path, &name);
    if (S_ISDIR(change->lower_mode)) {
        say(out, change->path, "the folder is deleted, with all that is in it", "");
        tree_walk(parent, name, false, print_doomed, &(struct doomed){out, change->path});
    } else if (transfer_read_link(scan->lower.real, change->path, text, sizeof text) == 0) {
        say(out, change->path, "was a link to ", text);
    }
}

static void print_upper_kind(FILE *out, const struct scan *scan, const struct change *change)
{
    char text[PATH_MAX];
    mode_t mode = change->upper_mode & ACCESSPERMS;
    AUTO_FREE char *digits = alloc_format("%o", mode);
    if (change->kind == CHANGE_FOLDER)
        say(out, change->path, "a new folder", "");
    else if (change->kind == CHANGE_SPECIAL)
        say(out, change->path, "a pipe or socket", "");
    else if (transfer_read_link(scan->upper, change->path, text, sizeof text) == 0)
        say(out, change->path, "a link to ", text);
    else if (change->kind == CHANGE_FILE &&
             (S_ISREG(change->lower_mode) ? mode != (change->lower_mode & ACCESSPERMS)
                                          : (mode & S_IXUSR) != 0))
        say(out, change->path, "gets mode ", digits);
}

int difference_print(FILE *out, const struct scan *scan, const struct change *change,
                     struct error *error)
{
    print_lower_kind(out, scan, change);
    print_upper_kind(out, scan, change);
    AUTO_CLOSE int lower =
        S_ISREG(change->lower_mode) ? transfer_open(scan->lower.real, change->path, O_RDONLY) : -1;
    AUTO_CLOSE int upper =
        change->kind == CHANGE_FILE ? transfer_open(scan->upper, change->path, O_RDONLY) : -1;
    if ((lower < 0 && S_ISREG(change->lower_mode)) || (upper < 0 && change->kind == CHANGE_FILE))
        return error_errno(error, "cannot read it");
    int differs =
        lower < 0 && upper < 0 ? 1 : print_contents(out, change->path, lower, upper, error);
    if (!differs && (lower < 0 || upper < 0))
        say(out, change->path, lower < 0 ? "a new, empty file" : "an empty file, deleted", "");
    return LESSER(differs, 0);
}
