/*
 * The forks of the worker: checkpoints, background savers and dumps. The first two are children of
 * init, so cells do not notice them. A checkpoint never leaves this file, since a stopped thread
 * may hold any lock.
 */
#include "common/protocol.h"
#include "sandbox/init/init.h"
#include "worker/preload/descriptors.h"
#include "worker/preload/dump.h"
#include "worker/preload/inodes.h"
#include "worker/preload/observer.h"
#include "worker/preload/settings.h"
#include "worker/preload/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PIPE_SIZE (1 << 20)

struct checkpoint {
    struct file_version *versions;
    uint64_t version_count;
    struct shared_mapping *mappings;
    uint64_t mapping_count;
    const char *versions_folder; /* it has one for each checkpoint, named for its pid */
    const char *folder, *fallback_folder;
    int32_t last_process; /* the highest pid of those that cells have left running, or 0 */
    uint32_t call_size;   /* of a record with a call to make before the threads go on, or 0 */
    const char *call;
};

/* Both return the fork's pid or a negative errno, and 0 in the process that goes on from there. */
EXPORT int redoubt_fork_checkpoint(struct checkpoint *checkpoint);
EXPORT int redoubt_fork_saver(bool with_native_threads);
/*
 * Makes the checkpoint's call, and until that returns writes a dump to the FIFO. Returns 1 or a
 * negative errno, and 0 in each process that goes on from the dump.
 */
EXPORT int redoubt_dump(struct checkpoint *checkpoint, const char *fifo);
/* The same to a file that exists, for a process that has no file open for writing. */
EXPORT int redoubt_dump_template(const char *path, const char *folder);

static void set_oom_score(const char *score)
{
    int fd = system_open("/proc/self/oom_score_adj", O_WRONLY, 0);
    system_call(SYS_write, fd, (long)score, (long)strlen(score), 0, 0, 0);
    close(fd);
}

/* The worker goes on only once the fork has let go of its descriptors. */
static int fork_stopped(void)
{
    int ends[2];
    int result = descriptors_record();
    if (result < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return result < 0 ? result : -errno;
    pid_t pid = threads_clone();
    result = pid < 0 ? -errno : pid;
    if (!pid) {
        setsid();
        descriptors_release();
    }
    close(ends[1]);
    while (pid > 0 && read(ends[0], &(char){0}, 1) < 0 && errno == EINTR)
        continue;
    close(ends[0]);
    return result;
}

/* Returns in a new fork each time that init asks for one, and never in this process. */
static void park(void)
{
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, INIT_WAKE_FORK);
    for (siginfo_t signal;;) {
        pid_t pid =
            sigwaitinfo(&wake, &signal) > 0 && signal.si_pid == getppid() ? threads_clone() : 1;
        if (pid < 0)
            _exit(EXIT_FAILURE);
        if (!pid)
            return;
    }
}

struct blocks {
    char text[100];
};

/* `pid` is 0 for a dump, here and below. */
static struct blocks name_blocks(const struct checkpoint *checkpoint, pid_t pid, size_t index)
{
    struct blocks blocks;
    snprintf(blocks.text, sizeof blocks.text, "%s/%d/%zu-", checkpoint->versions_folder, pid,
             index);
    return blocks;
}

static void take_over(const struct checkpoint *checkpoint, pid_t pid)
{
    setsid(); /* an interrupt goes to the group that has the worker's pid */
    set_oom_score("1000");
    inodes_forget();
    for (size_t i = 0; i < checkpoint->version_count; i++)
        file_version_restore(&checkpoint->versions[i], name_blocks(checkpoint, pid, i).text);
    for (size_t i = 0; i < checkpoint->mapping_count; i++) {
        shared_mapping_restore(&checkpoint->mappings[i]);
        /* Native code would find zeroes there. */
        if (!pid && checkpoint->mappings[i].is_lost)
            _exit(EXIT_FAILURE);
    }
    if (chdir(checkpoint->folder) < 0 && chdir(checkpoint->fallback_folder) < 0)
        _exit(EXIT_FAILURE);
    descriptors_restore(checkpoint->versions, checkpoint->version_count);
    /* Only now, since an overlay may give a file that is closed another number at any time. */
    for (size_t i = 0; i < checkpoint->version_count; i++) {
        const struct file_version *version = &checkpoint->versions[i];
        if (version->inode)
            inodes_keep(version->path, version->device, version->inode);
    }
    /* The launcher has wound the pids back, or the sandbox is new, so this one has the worker's. */
    bool have_their_ids;
    pid_t last = threads_revive(true, &have_their_ids);
    if (last < 0 || (!pid && !have_their_ids))
        _exit(EXIT_FAILURE);
    /* Those of its ended children must not go to anything else, since code may still signal them.
     */
    threads_skip_pids(last + 1, checkpoint->last_process);
    /* Before the threads go on, since one of them may crash or keep the GIL. */
    uint32_t record[] = {RECORD_MAGIC, RECORD_RESTORED, 0, 0, (uint32_t)getpid(), 0};
    if (pid)
        system_call(SYS_write, CHILD_RECORDS, (long)record, sizeof record, 0, 0, 0);
    threads_resume();
}

static bool send_call(const struct checkpoint *checkpoint)
{
    return system_call(SYS_write, CHILD_RECORDS, (long)checkpoint->call, checkpoint->call_size, 0,
                       0, 0) > 0;
}

static void await_return(void)
{
    for (char last = 0; last != '\n';) {
        ssize_t count = read(CHILD_ANSWERS, &last, 1);
        if (!count || (count < 0 && errno != EINTR))
            return;
    }
}

int redoubt_fork_checkpoint(struct checkpoint *checkpoint)
{
    int result = threads_stop();
    if (result < 0)
        return result;
    for (size_t i = 0; i < checkpoint->version_count; i++)
        file_version_confirm(&checkpoint->versions[i]);
    if ((result = fork_stopped())) {
        if (result > 0 && checkpoint->call_size && send_call(checkpoint))
            await_return();
        threads_resume();
        return result;
    }
    /* When memory runs out, the worker must be the one to die. */
    set_oom_score("0");
    if (chdir("/") < 0)
        _exit(EXIT_FAILURE);
    pid_t pid = getpid();
    park();
    take_over(checkpoint, pid);
    return 0;
}

int redoubt_fork_saver(bool with_native_threads)
{
    int result = threads_stop();
    if (result < 0)
        return result;
    if ((result = fork_stopped())) {
        threads_resume();
        return result;
    }
    /* Before the threads start, since one may complain of a descriptor that it has lost. */
    int nowhere = system_open("/dev/null", O_WRONLY, 0);
    if (dup2(nowhere, CHILD_STDOUT) < 0 || dup2(nowhere, CHILD_STDERR) < 0 ||
        dup2(nowhere, CHILD_CRASH) < 0)
        _exit(EXIT_FAILURE);
    observer_confine_threads();
    if (with_native_threads && threads_revive(false, &(bool){false}) < 0)
        _exit(EXIT_FAILURE);
    threads_resume();
    return 0;
}

static void *dump_point[5];

static void resume_from_dump(void *scratch, size_t scratch_size)
{
    threads_attach_own();
    munmap(scratch, scratch_size);
    __builtin_longjmp(dump_point, 1);
}

static __attribute__((noinline)) int send_dump(const struct checkpoint *checkpoint,
                                               const char *fifo)
{
    int result = dump_plan(checkpoint->call_size, __builtin_frame_address(0), resume_from_dump);
    if (result < 0 || !dump_has_shared(checkpoint->mapping_count))
        return result < 0 ? result : -EBUSY;
    int pipe = system_open(fifo, O_RDWR | O_NONBLOCK, 0);
    if (pipe < 0)
        return -errno;
    fcntl(pipe, F_SETPIPE_SZ, PIPE_SIZE);
    bool has_called = checkpoint->call_size && send_call(checkpoint);
    if (has_called || !checkpoint->call_size)
        dump_write(pipe, CHILD_ANSWERS);
    close(pipe);
    if (has_called)
        await_return();
    return 1;
}

int redoubt_dump(struct checkpoint *checkpoint, const char *fifo)
{
    int result = system_is_glibc() ? threads_stop() : -ENOTSUP;
    if (result < 0)
        return result;
    settings_record();
    result = descriptors_record();
    for (size_t i = 0; result == 0 && i < checkpoint->version_count; i++) {
        struct file_version *version = &checkpoint->versions[i];
        file_version_copy(version, name_blocks(checkpoint, 0, i).text,
                          descriptors_find_readable(version->path));
    }
    if (result == 0 && __builtin_setjmp(dump_point)) {
        settings_restore();
        dump_note_loaded(!checkpoint->call_size);
        descriptors_recreate(checkpoint->versions_folder);
        take_over(checkpoint, 0);
        return 0;
    }
    result = result < 0 ? result : send_dump(checkpoint, fifo);
    threads_resume();
    return result;
}

int redoubt_dump_template(const char *path, const char *folder)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    int result = redoubt_dump(&(struct checkpoint){.versions_folder = "/tmp",
                                                   .folder = folder,
                                                   .fallback_folder = folder},
                              path);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}
