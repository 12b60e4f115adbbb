#include "kernel/notebook/output_file.h"

#include "common/os/path.h"
#include "common/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Puts the contents into a new file in the folder, and gives that the name `name`, or none. */
static int write_draft(const struct output_file *self, struct buffer *contents, const char *name)
{
    AUTO_FREE char *draft = alloc_format(".notebook-%d-%" PRIx64, getpid(), units_date());
    AUTO_CLOSE int fd = openat(self->fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    fchmod(fd, self->mode); /* some file systems have no modes */
    int result = buffer_write(contents, fd);
    if (result == 0 && name && (fsync(fd) < 0 || renameat(self->fd, draft, self->fd, name) < 0))
        result = -errno;
    if (result < 0 || !name)
        unlinkat(self->fd, draft, 0);
    return result;
}

static int open_folder(struct output_file *self, const struct stat *existing)
{
    AUTO_FREE char *real = path_resolve(self->path);
    AUTO_BUFFER probe = {0};
    char *name = strrchr(real, '/') + 1;
    mode_t mask = umask(0);
    umask(mask);
    self->mode = existing ? existing->st_mode & ACCESSPERMS : DEFFILEMODE & ~mask;
    self->name = alloc_string(name);
    *name = '\0';
    self->fd = open(real, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (self->fd < 0 || (existing && access(self->path, W_OK) < 0))
        return -errno;
    buffer_append(&probe, SLICE("{}"));
    return write_draft(self, &probe, NULL);
}

static int open_path(struct output_file *self, const struct stat *existing)
{
    if (!existing && errno != ENOENT)
        return -errno;
    if (!*self->path || self->path[strlen(self->path) - 1] == '/')
        return -EISDIR;
    if (!existing || S_ISREG(existing->st_mode))
        return open_folder(self, existing);
    self->fd = open(self->path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    return self->fd < 0 ? -errno : 0;
}

static int report(const struct output_file *self, int result, struct error *error)
{
    errno = -result;
    return result < 0 ? error_errno(error, "cannot write %s", self->path) : 0;
}

int output_file_open(struct output_file *self, const char *path, const char *input,
                     struct error *error)
{
    *self = (struct output_file){.path = path, .fd = -1};
    if (!path)
        return 0;
    struct stat source = {0};
    struct stat target;
    stat(input, &source);
    bool is_stdout = !strcmp(path, "-");
    bool exists = (is_stdout ? fstat(STDOUT_FILENO, &target) : stat(path, &target)) == 0;
    if (exists && target.st_dev == source.st_dev && target.st_ino == source.st_ino) {
        error_set(error, "the output %s is the notebook itself, which is never modified", path);
        return error_advise(error, "Give -o another file.");
    }
    if (!is_stdout)
        return report(self, open_path(self, exists ? &target : NULL), error);
    self->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return report(self, self->fd < 0 ? -errno : 0, error);
}

int output_file_write(const struct output_file *self, struct buffer *contents, struct error *error)
{
    int result =
        self->name ? write_draft(self, contents, self->name) : buffer_write(contents, self->fd);
    return report(self, result == 0 && buffer_size(contents) ? -EAGAIN : result, error);
}

void output_file_close(struct output_file *self)
{
    alloc_close_at(&self->fd);
    alloc_free_at(&self->name);
}
