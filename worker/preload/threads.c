#include "worker/preload/threads.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_THREADS 4096
/* In rounds of a millisecond. */
#define PATIENCE 1000

enum state { ASKED, STOPPED, RESUMED, GONE };

struct thread {
    pid_t tid;
    _Atomic int state;
    long call, call_end; /* the system call that it was in, and the address after that; or -1 */
    /* The handler fills in the rest. */
    void *frame;
    unsigned long tls;
    pid_t *tid_address;
    int error_number;
    bool is_python;
    char name[16];
    cpu_set_t processors;
};

static struct thread threads[MAX_THREADS];
static _Atomic int count, released, changes;
static pid_t *own_tid_address; /* of the thread that has stopped them */

static pid_t own_tid(void)
{
    return (pid_t)system_call(SYS_gettid, 0, 0, 0, 0, 0, 0);
}

static struct thread *find(pid_t tid)
{
    for (int i = 0; i < count; i++)
        if (threads[i].tid == tid && threads[i].state != GONE)
            return &threads[i];
    return NULL;
}

/* Where glibc keeps the id of the calling thread, or NULL. */
static pid_t *find_tid_address(void)
{
    pid_t *address = NULL;
    return system_is_glibc() && prctl(PR_GET_TID_ADDRESS, &address) == 0 ? address : NULL;
}

/* A clone that fails on its last argument has used one up. */
void threads_skip_pids(pid_t from, pid_t to)
{
    for (pid_t pid = from; pid <= to; pid++)
        if (kill(pid, 0) < 0 && errno == ESRCH)
            system_call(SYS_clone, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_PIDFD, 0, 1, 0, 0, 0);
}

pid_t threads_clone(void)
{
    pid_t *tid = find_tid_address();
    long flags = CLONE_PARENT | SIGCHLD | (tid ? CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID : 0);
    /* Processors differ in which of the last two arguments is that address. */
    return (pid_t)system_call(SYS_clone, flags, 0, 0, (long)tid, (long)tid, 0);
}

#ifdef __x86_64__

#include <asm/prctl.h>
#include <ucontext.h>

/* glibc keeps this one for itself, so no library can block it. */
#define STOP_SIGNAL 33
#define SA_RESTORER 0x04000000
#define RSEQ_SIZE 32
#define RSEQ_SIGNATURE 0x53053053
#define RSEQ_UNREGISTER 1
#define MAX_SKIPPED_PIDS 200000
#define SYSCALL_SIZE 2
#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |            \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

struct action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    unsigned long mask;
};

/* From glibc 2.35. */
extern const ptrdiff_t rseq_offset __asm__("__rseq_offset") __attribute__((weak));
extern const unsigned rseq_size __asm__("__rseq_size") __attribute__((weak));

static struct action theirs;

__attribute__((naked)) static void return_from_signal(void)
{
    __asm__("mov $15, %eax; syscall");
}

static void wait_while(_Atomic int *word, int value, const struct timespec *limit)
{
    system_call(SYS_futex, (long)word, FUTEX_WAIT_PRIVATE, value, (long)limit, 0, 0);
}

static void announce(_Atomic int *word)
{
    ++*word;
    system_call(SYS_futex, (long)word, FUTEX_WAKE_PRIVATE, INT_MAX, 0, 0, 0);
}

/* poll, the sleeps and timed waits end with EINTR whatever the handler's flags say. */
static void restart_call(const struct thread *self, greg_t *registers)
{
    if (self->call >= 0 && registers[REG_RAX] == -EINTR && registers[REG_RIP] == self->call_end) {
        registers[REG_RAX] = self->call;
        registers[REG_RIP] -= SYSCALL_SIZE;
    }
}

static void on_stop(int number, siginfo_t *info, void *frame)
{
    (void)number;
    (void)info;
    int saved = errno;
    struct thread *self = find(own_tid());
    if (self) {
        self->frame = frame;
        self->error_number = saved;
        self->tid_address = find_tid_address();
        self->is_python = system_is_python_thread();
        system_call(SYS_arch_prctl, ARCH_GET_FS, (long)&self->tls, 0, 0, 0, 0);
        prctl(PR_GET_NAME, self->name);
        sched_getaffinity(0, sizeof self->processors, &self->processors);
        restart_call(self, ((ucontext_t *)frame)->uc_mcontext.gregs);
        self->state = STOPPED;
        announce(&changes);
        while (!released)
            wait_while(&released, 0, NULL);
        self->state = RESUMED;
    }
    errno = saved;
}

static void set_action(const struct action *action, struct action *old)
{
    system_call(SYS_rt_sigaction, STOP_SIGNAL, (long)action, (long)old, sizeof action->mask, 0, 0);
}

static bool send_signal(pid_t tid, int number)
{
    return system_call(SYS_tgkill, getpid(), tid, number, 0, 0, 0) == 0;
}

static void note_call(struct thread *thread)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%d/syscall", thread->tid);
    const char *last = system_read_text(text, text, sizeof text) ? strrchr(text, ' ') : NULL;
    thread->call = last ? strtol(text, NULL, 10) : -1;
    thread->call_end = last ? (long)strtoul(last, NULL, 16) : -1;
}

static int ask_to_stop(int tid)
{
    if (tid == own_tid() || find(tid))
        return 0;
    if (!find_tid_address())
        return -ENOTSUP;
    if (count == MAX_THREADS)
        return -E2BIG;
    if (!count)
        set_action(&(struct action){on_stop, SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_RESTORER,
                                    return_from_signal, ~0UL},
                   &theirs);
    struct thread *thread = &threads[count];
    *thread = (struct thread){.tid = tid, .state = ASKED};
    note_call(thread);
    count++;
    send_signal(tid, STOP_SIGNAL);
    return 0;
}

/* One that is ending has blocked every signal. */
static bool have_all_stopped(void)
{
    bool all = true;
    for (int i = 0; i < count; i++) {
        if (threads[i].state == ASKED && !send_signal(threads[i].tid, 0))
            threads[i].state = GONE;
        all &= threads[i].state != ASKED;
    }
    return all;
}

/* A thread may start another until it stops, so the list is whole only after all have. */
static int stop_all(void)
{
    for (int waited = 0; waited < PATIENCE;) {
        int seen = changes;
        int before = count;
        if (!have_all_stopped()) {
            wait_while(&changes, seen, &(struct timespec){0, 1000000});
            waited += changes == seen;
            continue;
        }
        int result = system_list_numbers("/proc/self/task", ask_to_stop);
        if (result < 0 || count == before)
            return result;
    }
    return -ETIMEDOUT;
}

int threads_stop(void)
{
    /* Those of the last time must have left the handler, which reads their records. */
    for (int i = 0; i < count; i++)
        while (threads[i].state == STOPPED)
            sched_yield();
    count = released = 0;
    own_tid_address = find_tid_address();
    int result = stop_all();
    if (count) {
        /* Ignoring a signal discards it where it is still pending. */
        set_action(&(struct action){.handler = (void (*)(int, siginfo_t *, void *))1}, NULL);
        set_action(&theirs, NULL);
    }
    if (result < 0)
        threads_resume();
    return result;
}

void threads_resume(void)
{
    announce(&released);
}

static void register_sequences(int flags)
{
    if (&rseq_size && rseq_size)
        system_call(SYS_rseq, (long)__builtin_thread_pointer() + rseq_offset, RSEQ_SIZE, flags,
                    RSEQ_SIGNATURE, 0, 0);
}

void threads_detach_own(void)
{
    register_sequences(RSEQ_UNREGISTER);
    system_call(SYS_set_robust_list, 0, sizeof(struct robust_list_head), 0, 0, 0, 0);
}

void threads_attach_own(void)
{
    register_sequences(0);
    pid_t tid = (pid_t)system_call(SYS_set_tid_address, (long)own_tid_address, 0, 0, 0, 0, 0);
    if (own_tid_address)
        *own_tid_address = tid;
}

static int return_to_frame(void *argument)
{
    struct thread *self = argument;
    void *frame = self->frame;
    register_sequences(0);
    prctl(PR_SET_NAME, self->name);
    sched_setaffinity(0, sizeof self->processors, &self->processors);
    while (!released)
        wait_while(&released, 0, NULL);
    errno = self->error_number;
    self->state = RESUMED;
    __asm__ volatile("mov %0, %%rsp; mov $15, %%eax; syscall" : : "r"(frame) : "rax", "memory");
    __builtin_unreachable();
}

static struct thread *find_next_to_revive(pid_t after)
{
    struct thread *next = NULL;
    for (struct thread *each = threads; each < threads + count; each++)
        if (each->state == STOPPED && each->tid > after && (!next || each->tid < next->tid))
            next = each;
    return next;
}

int threads_revive(bool is_worker, bool *have_their_ids)
{
    for (int i = 0; i < count; i++)
        if (threads[i].state != STOPPED || (threads[i].is_python && !is_worker))
            threads[i].state = GONE;
    pid_t last = getpid();
    *have_their_ids = true;
    for (struct thread *thread = NULL; (thread = find_next_to_revive(thread ? thread->tid : 0));) {
        if (is_worker && thread->tid - last < MAX_SKIPPED_PIDS)
            threads_skip_pids(last + 1, thread->tid - 1);
        /* It starts on the part of the stack that the handler has used. */
        last = clone(return_to_frame, (char *)thread->frame - 64, THREAD_FLAGS, thread,
                     thread->tid_address, thread->tls, thread->tid_address);
        if (last < 0)
            return -errno;
        *have_their_ids &= last == thread->tid;
    }
    return last;
}

#else

static int refuse_other(int tid)
{
    return tid == own_tid() || find(tid) ? 0 : -ENOTSUP;
}

int threads_stop(void)
{
    return system_list_numbers("/proc/self/task", refuse_other);
}

void threads_resume(void)
{
}

void threads_attach_own(void)
{
    (void)own_tid_address;
}

int threads_revive(bool is_worker, bool *have_their_ids)
{
    (void)is_worker;
    *have_their_ids = true;
    return getpid();
}

#endif
