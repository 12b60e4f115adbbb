/*
 * A system call that waits for another process to answer it. What that reads of the caller's memory
 * can change at any time, so NOTIFICATION_CONTINUE is only for a call that is safe whatever it
 * says.
 */
#pragma once

#include "common/alloc.h"

#include <limits.h>
#include <seccomp.h>
#include <stdbool.h>
#include <sys/types.h>

/* Results besides a number or a negative errno. */
#define NOTIFICATION_CONTINUE LONG_MIN
#define NOTIFICATION_ANSWERED (LONG_MIN + 1) /* or it will be */

struct notification {
    int listener;
    uint64_t id;
    pid_t thread;
    int number;
    uint64_t arguments[6];
};

/* Takes over `filter`, and confines this process with it. Returns the listener, or -1. */
int notification_listen(scmp_filter_ctx filter);
/* Returns false if the caller has gone meanwhile. */
bool notification_receive(int listener, struct notification *self);
void notification_answer(const struct notification *self, long result);
/* Has a new thread call `work` and answer with its result. That frees `context`, also if it fails.
 */
long notification_defer(const struct notification *self,
                        long (*work)(const struct notification *, void *context), void *context);

/* These return 0 or a negative errno. */
int notification_read(const struct notification *self, uint64_t address, void *bytes, size_t size);
int notification_read_text(const struct notification *self, uint64_t address, char text[PATH_MAX]);
int notification_write(const struct notification *self, uint64_t address, const void *bytes,
                       size_t size);
/* Answers with a copy of `fd`. */
long notification_give(const struct notification *self, int fd, bool closes_on_exec);
/* Puts a copy of `fd` in the place of one of the caller's, with its flags, offset and flock. */
int notification_replace(const struct notification *self, int number, int fd);

/* From the caller's /proc. */
uint64_t notification_read_status(const struct notification *self, const char *label, int base);
uint64_t notification_read_offset(const struct notification *self, int number);
/* The path there of a descriptor, or of the working folder for AT_FDCWD. The caller frees it. */
char *notification_locate(const struct notification *self, int fd);
/* Whether a descriptor is a socket of one of those protocols, like "TCP TCPv6". */
bool notification_is_socket(const struct notification *self, int fd, const char *protocols);
