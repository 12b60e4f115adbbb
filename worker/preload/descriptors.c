#include "worker/preload/descriptors.h"

#include "common/protocol.h"
#include "worker/preload/observer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

/* Those to init. */
#define FIRST_OWN CHILD_REQUESTS
#define LAST_OWN CHILD_DRAINED
#define ARENA_SIZE (16 << 20)

enum kind {
    KIND_KEPT,
    KIND_FILE,
    KIND_PIPE,
    KIND_PAIR,
    KIND_SOCKET,
    KIND_EVENT,
    KIND_TIMER,
    KIND_EPOLL,
    KIND_ENDED, /* its other end had gone already, which the dead socket shows as well */
    KIND_DEAD
};

struct descriptor {
    int fd, flags;
    enum kind kind;
    bool is_inherited, is_restored;
    struct stat status;
    off_t offset;
    const struct descriptor *original; /* an earlier one that it shares its offset with, or NULL */
    const char *path, *details;        /* from /proc */
    const char *unread;                /* of a pipe or a pair */
    size_t unread_size;
    ino_t peer;
    int domain, type, is_listening, is_v6_only;
    struct sockaddr_storage address;
    socklen_t address_size;
    struct itimerspec timer;
};

static struct descriptor all[SYSTEM_MAX_DESCRIPTORS];
static size_t count;
static char arena[ARENA_SIZE];
static size_t used;
static ino_t outputs[2];

#define FOR_EACH_DESCRIPTOR() for (struct descriptor *each = all; each < all + count; each++)

__attribute__((constructor)) static void note_outputs(void)
{
    struct stat status;
    for (int i = 0; i < 2; i++)
        outputs[i] = system_stat(i + 1, "", &status, AT_EMPTY_PATH) == 0 ? status.st_ino : 0;
}

/* Recording */

static const char *keep(size_t size)
{
    used += size;
    return arena + used - size;
}

static int option_of(int fd, int level, int name)
{
    int value = 0;
    getsockopt(fd, level, name, &value, &(socklen_t){sizeof value});
    return value;
}

static bool has_ended(int fd)
{
    struct pollfd state = {fd, POLLIN | POLLRDHUP, 0};
    int waiting = 0;
    return poll(&state, 1, 0) > 0 && (state.revents & (POLLHUP | POLLRDHUP | POLLERR)) &&
           ioctl(fd, FIONREAD, &waiting) == 0 && !waiting;
}

static enum kind record_pipe(struct descriptor *self)
{
    int waiting = 0;
    int ends[2];
    if (self->status.st_ino == outputs[0] || self->status.st_ino == outputs[1])
        return KIND_KEPT;
    if (*self->path == '/')
        return KIND_DEAD;
    if (has_ended(self->fd))
        return KIND_ENDED;
    if ((self->flags & O_ACCMODE) != O_RDONLY || ioctl(self->fd, FIONREAD, &waiting) < 0 ||
        !waiting)
        return KIND_PIPE;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return KIND_DEAD;
    bool is_whole = tee(self->fd, ends[1], (size_t)waiting, SPLICE_F_NONBLOCK) == waiting &&
                    read(ends[0], arena + used, ARENA_SIZE - used) == waiting;
    close(ends[0]);
    close(ends[1]);
    self->unread = keep(self->unread_size = is_whole ? (size_t)waiting : 0);
    return is_whole ? KIND_PIPE : KIND_DEAD;
}

static bool has_more_messages(int fd, int first_size)
{
    setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &first_size, sizeof first_size);
    bool has_more = recv(fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;
    setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &(int){-1}, sizeof(int));
    return has_more;
}

static enum kind record_socket(struct descriptor *self)
{
    struct sockaddr *address = (struct sockaddr *)&self->address;
    self->domain = option_of(self->fd, SOL_SOCKET, SO_DOMAIN);
    self->type = option_of(self->fd, SOL_SOCKET, SO_TYPE);
    bool is_connected = getpeername(self->fd, address, &(socklen_t){sizeof self->address}) == 0;
    if (is_connected && has_ended(self->fd))
        return KIND_ENDED;
    if ((self->peer = observer_find_peer(self->fd, self->status.st_ino))) {
        ssize_t size = recv(self->fd, arena + used, ARENA_SIZE - used, MSG_PEEK | MSG_DONTWAIT);
        self->unread = keep(self->unread_size = size > 0 ? (size_t)size : 0);
        return size >= 0 && self->type != SOCK_STREAM && has_more_messages(self->fd, (int)size)
                   ? KIND_DEAD
                   : KIND_PAIR;
    }
    if (is_connected)
        return KIND_DEAD;
    self->is_listening = option_of(self->fd, SOL_SOCKET, SO_ACCEPTCONN);
    self->is_v6_only = option_of(self->fd, IPPROTO_IPV6, IPV6_V6ONLY);
    self->address_size = sizeof self->address;
    return getsockname(self->fd, address, &self->address_size) == 0 ? KIND_SOCKET : KIND_DEAD;
}

static enum kind record_kind(struct descriptor *self)
{
    mode_t mode = self->status.st_mode;
    if (!strcmp(self->path, "anon_inode:[eventpoll]"))
        return KIND_EPOLL;
    if (!strcmp(self->path, "anon_inode:[eventfd]"))
        return KIND_EVENT;
    if (!strcmp(self->path, "anon_inode:[timerfd]"))
        return timerfd_gettime(self->fd, &self->timer) == 0 ? KIND_TIMER : KIND_DEAD;
    if (S_ISFIFO(mode))
        return record_pipe(self);
    if (S_ISSOCK(mode))
        return record_socket(self);
    if (!strncmp(self->path, "/dev/pt", strlen("/dev/pt")))
        return KIND_DEAD;
    bool is_named = *self->path == '/' && self->status.st_nlink;
    return is_named && (S_ISREG(mode) || S_ISDIR(mode)) ? KIND_FILE : KIND_KEPT;
}

static int add(int fd)
{
    if (count == SYSTEM_MAX_DESCRIPTORS)
        return -EMFILE;
    if (fd < FIRST_OWN || fd > LAST_OWN)
        all[count++] = (struct descriptor){.fd = fd};
    return 0;
}

/* Duplicates share their flags too. */
static const struct descriptor *find_original(const struct descriptor *self)
{
    const struct descriptor *found = NULL;
    for (const struct descriptor *each = all; !found && each < self; each++) {
        if (!each->path || each->status.st_ino != self->status.st_ino || each->flags != self->flags)
            continue;
        fcntl(self->fd, F_SETFL, self->flags ^ O_NONBLOCK);
        found = fcntl(each->fd, F_GETFL) != each->flags ? each : NULL;
        fcntl(self->fd, F_SETFL, self->flags);
    }
    return found;
}

static int record(struct descriptor *self)
{
    char path[40];
    /* The listing has had one of its own. */
    if (system_stat(self->fd, "", &self->status, AT_EMPTY_PATH) < 0) {
        self->offset = -1;
        return 0;
    }
    if (ARENA_SIZE - used < 2 * PATH_MAX || !system_path_of(self->fd, arena + used, PATH_MAX))
        return -EMFILE;
    self->path = keep(strlen(arena + used) + 1);
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", self->fd);
    if (!system_read_text(path, arena + used, ARENA_SIZE - used))
        return -EMFILE;
    self->details = keep(strlen(arena + used) + 1);
    self->flags = fcntl(self->fd, F_GETFL);
    self->is_inherited = !(fcntl(self->fd, F_GETFD) & FD_CLOEXEC);
    self->offset = lseek(self->fd, 0, SEEK_CUR);
    self->kind = record_kind(self);
    self->original = S_ISREG(self->status.st_mode) ? find_original(self) : NULL;
    return 0;
}

int descriptors_record(void)
{
    count = used = 0;
    int result = system_list_numbers("/proc/self/fd", add);
    FOR_EACH_DESCRIPTOR ()
        result = result < 0 ? result : record(each);
    return result;
}

int descriptors_find_readable(const char *path)
{
    int found = DESCRIPTOR_NONE;
    FOR_EACH_DESCRIPTOR () {
        char own[40];
        snprintf(own, sizeof own, "/proc/self/fd/%d", each->fd);
        if (!each->path || (strcmp(each->path, path) != 0 && strcmp(own, path) != 0))
            continue;
        if ((each->flags & O_ACCMODE) != O_WRONLY)
            return each->fd;
        found = strstr(each->details, "POSIX") ? DESCRIPTOR_LOCKED : found;
    }
    return found;
}

static void install(struct descriptor *self, int fd)
{
    self->is_restored = dup3(fd, self->fd, self->is_inherited ? 0 : O_CLOEXEC) >= 0;
    fcntl(self->fd, F_SETFL, self->flags);
}

static int open_dead_socket(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        _exit(EXIT_FAILURE);
    close(ends[1]);
    return ends[0];
}

void descriptors_release(void)
{
    int dead = open_dead_socket();
    FOR_EACH_DESCRIPTOR ()
        if (each->kind != KIND_KEPT)
            dup3(dead, each->fd, each->is_inherited ? 0 : O_CLOEXEC);
    close(dead);
}

static int move_above(int fd, int least)
{
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, least);
    if (moved < 0)
        _exit(EXIT_FAILURE);
    close(fd);
    return moved;
}

/* Its contents come with the versions of files. */
static int make_unnamed(const struct descriptor *self, const char *folder)
{
    const struct descriptor *first = all;
    if (self->original)
        return dup(self->original->fd);
    while (first->status.st_ino != self->status.st_ino ||
           first->status.st_dev != self->status.st_dev)
        first++;
    int file = first == self ? system_open(folder, O_TMPFILE | O_RDWR, 0600) : dup(first->fd);
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int fd = system_open(path, self->flags & O_ACCMODE, 0);
    close(file);
    return fd;
}

/* `given` are this sandbox's stdout, stderr and shared buffer. */
static int make_kept(const struct descriptor *self, const int *given, ino_t old_stderr,
                     const char *folder)
{
    mode_t mode = self->status.st_mode;
    if (S_ISFIFO(mode))
        return dup(given[self->status.st_ino == old_stderr]);
    if (strstr(self->path, SYSTEM_STDOUT_SHM) == self->path)
        return dup(given[2]);
    if (S_ISCHR(mode))
        return system_open(self->path, self->flags, 0);
    return S_ISREG(mode) && *self->path == '/' ? make_unnamed(self, folder) : -1;
}

void descriptors_recreate(const char *folder)
{
    int least = CHILD_FD_END;
    FOR_EACH_DESCRIPTOR ()
        least = each->fd < least ? least : each->fd + 1;
    ino_t old_stderr = outputs[1];
    note_outputs();
    int given[] = {move_above(CHILD_STDOUT, least), move_above(CHILD_STDERR, least),
                   move_above(CHILD_SHM, least)};
    close(STDIN_FILENO);
    int dead = move_above(open_dead_socket(), least);
    FOR_EACH_DESCRIPTOR ()
        if (each->path)
            dup3(dead, each->fd, each->is_inherited ? 0 : O_CLOEXEC);
    FOR_EACH_DESCRIPTOR () {
        if (!each->path || each->kind != KIND_KEPT)
            continue;
        int fd = make_kept(each, given, old_stderr, folder);
        install(each, fd);
        each->kind = each->is_restored ? KIND_KEPT : KIND_DEAD;
        close(fd);
    }
    for (int fd = FIRST_OWN; fd <= LAST_OWN; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    for (size_t i = 0; i < sizeof given / sizeof *given; i++)
        close(given[i]);
    close(dead);
}

/* Restoring */

static const char *after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? found + strlen(label) : NULL;
}

static bool lock_again(int fd, const char *details)
{
    bool all_taken = true;
    for (const char *line = details; (line = after(line, "lock:"));) {
        char kind[16] = "";
        char access[16] = "";
        char start[24] = "";
        char end[24] = "";
        sscanf(line, "%*s %15s %*s %15s %*s %*s %23s %23s", kind, access, start, end);
        bool writes = !strcmp(access, "WRITE");
        struct flock range = {.l_type = writes ? F_WRLCK : F_RDLCK,
                              .l_start = strtoll(start, NULL, 10)};
        range.l_len = strcmp(end, "EOF") != 0 ? strtoll(end, NULL, 10) - range.l_start + 1 : 0;
        all_taken &= !strcmp(kind, "FLOCK")
                         ? flock(fd, (writes ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0
                         : fcntl(fd, strcmp(kind, "POSIX") ? F_OFD_SETLK : F_SETLK, &range) == 0;
    }
    return all_taken;
}

static bool is_as_it_was(const struct descriptor *self, const struct file_version *versions,
                         size_t version_count)
{
    /* Nothing in the process depends on what else has been appended. */
    if ((self->flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND))
        return true;
    for (size_t i = 0; i < version_count; i++)
        if (!strcmp(versions[i].path, self->path))
            return versions[i].state != VERSION_LOST;
    struct stat now;
    if (system_stat(AT_FDCWD, self->path, &now, 0) < 0)
        return false;
    return S_ISDIR(now.st_mode) || (now.st_size == self->status.st_size &&
                                    system_date_of(&now) == system_date_of(&self->status));
}

static int make_socket(const struct descriptor *self)
{
    const struct sockaddr_un *local = (const struct sockaddr_un *)&self->address;
    bool is_bound = self->domain == AF_UNIX
                        ? self->address_size > sizeof local->sun_family
                        : ((const struct sockaddr_in *)&self->address)->sin_port != 0;
    int fd = socket(self->domain, self->type | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){true}, sizeof(int));
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &self->is_v6_only, sizeof(int));
    struct stat status;
    if (self->domain == AF_UNIX && system_stat(AT_FDCWD, local->sun_path, &status, 0) == 0 &&
        S_ISSOCK(status.st_mode))
        unlink(local->sun_path);
    if ((!is_bound || bind(fd, (const struct sockaddr *)local, self->address_size) == 0) &&
        (!self->is_listening || listen(fd, SOMAXCONN) == 0))
        return fd;
    close(fd);
    return -1;
}

static int make_event(const struct descriptor *self)
{
    /* Linux tells of a semaphore from 6.5. */
    bool is_semaphore = strstr(self->details, "eventfd-semaphore: 1");
    const char *value = after(self->details, "eventfd-count:");
    int fd = eventfd(0, EFD_CLOEXEC | (is_semaphore ? EFD_SEMAPHORE : 0));
    eventfd_write(fd, value ? strtoull(value, NULL, 16) : 0);
    return fd;
}

static int make_timer(const struct descriptor *self)
{
    const char *clock = after(self->details, "clockid:");
    int fd = timerfd_create(clock ? (int)strtol(clock, NULL, 10) : CLOCK_MONOTONIC, TFD_CLOEXEC);
    struct itimerspec timer = self->timer;
    if (!strstr(self->details, "ticks: 0"))
        timer.it_value = (struct timespec){0, 1};
    timerfd_settime(fd, 0, &timer, NULL);
    return fd;
}

static bool are_ends(const struct descriptor *one, const struct descriptor *other)
{
    if (one->kind != other->kind)
        return false;
    return one->kind == KIND_PAIR ? other->status.st_ino == one->peer
                                  : other->status.st_ino == one->status.st_ino &&
                                        (one->flags & O_ACCMODE) != (other->flags & O_ACCMODE);
}

/* A pipe or a pair of sockets, if both ends were in this process. */
static void restore_ends(struct descriptor *self)
{
    struct descriptor *peer = NULL;
    int ends[2];
    FOR_EACH_DESCRIPTOR ()
        peer = !peer && are_ends(self, each) ? each : peer;
    bool is_pipe = self->kind == KIND_PIPE;
    if (!peer ||
        (is_pipe ? pipe2(ends, O_CLOEXEC | O_NONBLOCK)
                 : socketpair(AF_UNIX, self->type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends)) < 0)
        return;
    int own = is_pipe && (self->flags & O_ACCMODE) != O_RDONLY;
    bool is_whole = (!self->unread_size || write(ends[!own], self->unread, self->unread_size) ==
                                               (ssize_t)self->unread_size) &&
                    (!peer->unread_size || write(ends[own], peer->unread, peer->unread_size) ==
                                               (ssize_t)peer->unread_size);
    FOR_EACH_DESCRIPTOR ()
        if (is_whole && (are_ends(self, each) || are_ends(peer, each)))
            install(each, ends[are_ends(self, each) ? !own : own]);
    if (!is_pipe)
        observer_note_pair(self->fd, peer->fd);
    close(ends[0]);
    close(ends[1]);
}

static int make(const struct descriptor *self)
{
    switch (self->kind) {
    case KIND_FILE:
        return self->original ? dup(self->original->fd)
                              : system_open(self->path, self->flags | O_NONBLOCK, 0);
    case KIND_SOCKET:
        return make_socket(self);
    case KIND_EVENT:
        return make_event(self);
    case KIND_TIMER:
        return make_timer(self);
    case KIND_EPOLL:
        return epoll_create1(EPOLL_CLOEXEC);
    default:
        return -1;
    }
}

static void watch_again(const struct descriptor *self)
{
    for (const char *line = self->details; (line = after(line, "tfd:"));) {
        struct epoll_event event = {.events = (uint32_t)strtoul(after(line, "events:"), NULL, 16),
                                    .data.u64 = strtoull(after(line, "data:"), NULL, 16)};
        epoll_ctl(self->fd, EPOLL_CTL_ADD, (int)strtol(line, NULL, 10), &event);
    }
}

static bool has_lost_contents(const struct descriptor *self, const struct file_version *versions,
                              size_t version_count)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", self->fd);
    for (size_t i = 0; i < version_count; i++)
        if (!strcmp(versions[i].path, path))
            return versions[i].state == VERSION_LOST;
    return false;
}

void descriptors_restore(const struct file_version *versions, size_t version_count)
{
    FOR_EACH_DESCRIPTOR () {
        if (each->kind == KIND_KEPT && has_lost_contents(each, versions, version_count)) {
            each->kind = KIND_DEAD;
            each->is_restored = false;
        }
        if ((each->kind == KIND_PIPE || each->kind == KIND_PAIR) && !each->is_restored)
            restore_ends(each);
        int fd = each->kind != KIND_FILE || is_as_it_was(each, versions, version_count) ? make(each)
                                                                                        : -1;
        if (fd >= 0) {
            install(each, fd);
            close(fd);
        }
        if (each->offset >= 0)
            lseek(each->fd, each->offset, SEEK_SET);
    }
    /* Last, since closing any descriptor of a file drops the locks on its ranges. */
    FOR_EACH_DESCRIPTOR () {
        if (each->kind == KIND_FILE && each->is_restored)
            each->is_restored = lock_again(each->fd, each->details);
        if (each->kind == KIND_EPOLL)
            watch_again(each);
    }
}

int redoubt_next_dead_descriptor(int fd)
{
    FOR_EACH_DESCRIPTOR ()
        if (each->fd > fd && each->kind != KIND_KEPT && each->kind != KIND_ENDED &&
            !each->is_restored)
            return each->fd;
    return -1;
}
