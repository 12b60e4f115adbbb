/* The interpreter's process, and the descriptors between it and init. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Each number is also the descriptor that the interpreter has it on.
 * worker/protocol/channel.py has the same numbers.
 */
enum child_fd {
    CHILD_STDOUT = 1,
    CHILD_STDERR,
    CHILD_REQUESTS, /* frames from the kernel; its end asks the interpreter to exit */
    CHILD_RECORDS,  /* everything that the worker says; see record.h */
    CHILD_ANSWERS,  /* lines for input() */
    CHILD_CRASH,    /* faulthandler's report */
    CHILD_PENDING,  /* an epoll set, ready while bytes wait on the stdout or stderr pipe */
    CHILD_DRAINED,  /* a semaphore, raised once for each RECORD_DRAIN */
    CHILD_SHM,      /* see tray.h */
    CHILD_FD_END,
};

struct child {
    bool plain; /* it is no worker: it gets only stdout, stderr and, as its stdin, the answers */
    bool warm;
    pid_t pid;             /* 0 between its death and the start of a restored worker */
    int fds[CHILD_FD_END]; /* init's ends; its pipes do not block */
};

/* Returns 0 or a negative errno. A command that cannot run says why on its stderr and exits. */
int child_start(struct child *child, int shm, char **command);
