#include "sandbox/seccomp/notification.h"

#include "common/os/path.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

/* From Linux 6.6: the caller and the listener take turns on one processor, which is quicker. */
#define SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1
#define SMALLEST_PAGE 4096
#define MAX_DEFERRED 256

int notification_listen(scmp_filter_ctx filter)
{
    static struct sock_filter steps[BPF_MAXINSNS];
    AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    int result = filter ? seccomp_export_bpf(filter, file) : -1;
    seccomp_release(filter);
    ssize_t size = result < 0 ? -1 : pread(file, steps, sizeof steps, 0);
    if (size <= 0)
        return -1;
    /* No signal ends a call that has been received, or it could be carried out twice. */
    int listener =
        (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                     SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
                     &(struct sock_fprog){(unsigned short)((size_t)size / sizeof *steps), steps});
    if (listener >= 0)
        ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
    return listener;
}

bool notification_receive(int listener, struct notification *self)
{
    struct seccomp_notif received = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &received) < 0)
        return false;
    *self =
        (struct notification){listener, received.id, (pid_t)received.pid, received.data.nr, {0}};
    memcpy(self->arguments, received.data.args, sizeof self->arguments);
    return true;
}

void notification_answer(const struct notification *self, long result)
{
    struct seccomp_notif_resp answer = {.id = self->id};
    if (result == NOTIFICATION_ANSWERED)
        return;
    if (result == NOTIFICATION_CONTINUE)
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        answer.error = (int)result;
    else
        answer.val = result;
    ioctl(self->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

static atomic_uint deferred_count;

struct deferred {
    struct notification call;
    long (*work)(const struct notification *, void *);
    void *context;
};

static void free_deferred(struct deferred *self)
{
    alloc_close_at(&self->call.listener);
    free(self->context);
    free(self);
    deferred_count--;
}

static void *run_deferred(void *deferred)
{
    struct deferred *self = deferred;
    notification_answer(&self->call, self->work(&self->call, self->context));
    free_deferred(self);
    return NULL;
}

long notification_defer(const struct notification *self,
                        long (*work)(const struct notification *, void *context), void *context)
{
    struct deferred *deferred = alloc_zeroed(sizeof *deferred);
    pthread_t thread;
    *deferred = (struct deferred){*self, work, context};
    deferred->call.listener = fcntl(self->listener, F_DUPFD_CLOEXEC, 0);
    if (++deferred_count > MAX_DEFERRED || deferred->call.listener < 0 ||
        pthread_create(&thread, NULL, run_deferred, deferred) != 0) {
        free_deferred(deferred);
        return -EAGAIN;
    }
    pthread_detach(thread);
    return NOTIFICATION_ANSWERED;
}

static struct iovec remote(uint64_t address, size_t size)
{
    return (struct iovec){(void *)address, size}; // NOLINT(performance-no-int-to-ptr)
}

int notification_read(const struct notification *self, uint64_t address, void *bytes, size_t size)
{
    struct iovec theirs = remote(address, size);
    ssize_t count = process_vm_readv(self->thread, &(struct iovec){bytes, size}, 1, &theirs, 1, 0);
    return count == (ssize_t)size ? 0 : -EFAULT;
}

int notification_read_text(const struct notification *self, uint64_t address, char text[PATH_MAX])
{
    for (size_t done = 0, size; done < PATH_MAX; done += size) {
        size = LESSER(SMALLEST_PAGE - (address + done) % SMALLEST_PAGE, PATH_MAX - done);
        if (notification_read(self, address + done, text + done, size) < 0)
            return -EFAULT;
        if (memchr(text + done, '\0', size))
            return 0;
    }
    return -ENAMETOOLONG;
}

int notification_write(const struct notification *self, uint64_t address, const void *bytes,
                       size_t size)
{
    struct iovec theirs = remote(address, size);
    struct iovec ours = {(void *)bytes, size};
    return process_vm_writev(self->thread, &ours, 1, &theirs, 1, 0) == (ssize_t)size ? 0 : -EFAULT;
}

long notification_give(const struct notification *self, int fd, bool closes_on_exec)
{
    struct seccomp_notif_addfd added = {self->id, SECCOMP_ADDFD_FLAG_SEND, (uint32_t)fd, 0,
                                        closes_on_exec ? O_CLOEXEC : 0};
    return ioctl(self->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &added) < 0 ? -errno
                                                                        : NOTIFICATION_ANSWERED;
}

static uint64_t find_number(const char *text, const char *label, int base)
{
    AUTO_FREE char *lines = alloc_format("\n%s", text);
    AUTO_FREE char *start = alloc_format("\n%s", label);
    const char *line = strstr(lines, start);
    return line ? strtoull(line + strlen(start), NULL, base) : 0;
}

static char *describe(const struct notification *self, int number)
{
    AUTO_FREE char *path = alloc_format("/proc/%d/fdinfo/%d", self->thread, number);
    return path_read_setting(AT_FDCWD, path);
}

uint64_t notification_read_offset(const struct notification *self, int number)
{
    AUTO_FREE char *text = describe(self, number);
    return find_number(text, "pos:", 10);
}

int notification_replace(const struct notification *self, int number, int fd)
{
    AUTO_FREE char *text = describe(self, number);
    int flags = (int)find_number(text, "flags:", 8);
    struct seccomp_notif_addfd added = {self->id, SECCOMP_ADDFD_FLAG_SETFD, (uint32_t)fd,
                                        (uint32_t)number, (uint32_t)flags & O_CLOEXEC};
    fcntl(fd, F_SETFL, flags & O_NONBLOCK);
    lseek(fd, (off_t)find_number(text, "pos:", 10), SEEK_SET);
    if (strstr(text, "FLOCK"))
        flock(fd, LOCK_NB | (strstr(text, "WRITE") ? LOCK_EX : LOCK_SH));
    return ioctl(self->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &added) < 0 ? -errno : 0;
}

uint64_t notification_read_status(const struct notification *self, const char *label, int base)
{
    AUTO_FREE char *path = alloc_format("/proc/%d/status", self->thread);
    AUTO_FREE char *text = path_read_setting(AT_FDCWD, path);
    return find_number(text, label, base);
}

char *notification_locate(const struct notification *self, int fd)
{
    return fd == AT_FDCWD ? alloc_format("/proc/%d/cwd", self->thread)
                          : alloc_format("/proc/%d/fd/%d", self->thread, fd);
}

bool notification_is_socket(const struct notification *self, int fd, const char *protocols)
{
    AUTO_FREE char *path = notification_locate(self, fd);
    char name[32] = "";
    return getxattr(path, "system.sockprotoname", name, sizeof name - 1) > 0 &&
           slice_is_among(slice_of(name), protocols);
}
