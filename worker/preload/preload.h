/*
 * The library that init preloads into the worker. It does what Python cannot: it sees the calls of
 * C code, and it forks a process together with its threads.
 *
 * It is linked against no C library, so that it loads into a Python on any. Most of it runs while
 * other threads are stopped at any point, and so takes no lock and calls no allocator.
 * worker/runtime/preload.py has the same structures and numbers.
 */
#pragma once

#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* With more, there is no checkpoint. */
#define SYSTEM_MAX_DESCRIPTORS 16384
/* How /proc shows the buffer that is shared with init. */
#define SYSTEM_STDOUT_SHM "/memfd:stdout"

#define EXPORT __attribute__((visibility("default")))

/* The function that one of this library stands in front of. */
#define NEXT(type, name)                                                                           \
    ({                                                                                             \
        static void *found;                                                                        \
        (type)(found ? found : (found = dlsym(RTLD_NEXT, name)));                                  \
    })

/* A system call that no library in front of this one sees. */
#define CALL NEXT(long (*)(long, ...), "syscall")

/* Defines the symbol `name`, whatever the headers make of that. */
#define INTERPOSE(type, name, ...)                                                                 \
    EXPORT type observed_##name(__VA_ARGS__) __asm__(#name);                                       \
    EXPORT type observed_##name(__VA_ARGS__)
#define ALIAS(name, target)                                                                        \
    EXPORT __typeof__(observed_##target) alias_##name __asm__(#name) __attribute__((alias(#target)))

/* The optional last argument of open. */
#define MODE_AFTER(flags)                                                                          \
    ({                                                                                             \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        mode_t mode = va_arg(rest, mode_t);                                                        \
        va_end(rest);                                                                              \
        mode;                                                                                      \
    })

/* The kernel's own calls, which the observer does not see. They set errno. */
long system_call(long number, long a, long b, long c, long d, long e, long f);
int system_stat(int at, const char *path, struct stat *status, int flags);
int system_open(const char *path, int flags, mode_t mode);

/* In nanoseconds, but for the last bit, which the launcher flips when it publishes a file. */
int64_t system_date_of(const struct stat *status);
/* Reads a file of /proc into a string. */
bool system_read_text(const char *path, char *text, size_t room);
/* Calls `visit` for each entry that is a number, until one fails. Returns a negative errno or 0. */
int system_list_numbers(const char *folder, int (*visit)(int number));
/* Where a descriptor leads, as a string. */
bool system_path_of(int fd, char *path, size_t room);
bool system_is_glibc(void);
bool system_is_python_thread(void);
