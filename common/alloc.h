/*
 * The one allocator, which aborts when memory runs out, and scope-bound cleanup.
 * Nearly every file has it, so it also brings the C headers that nearly every file needs.
 */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))

#define AUTO_FREE CLEANUP(alloc_free_at)
#define AUTO_CLOSE CLEANUP(alloc_close_at)

/* The caller frees what these return. None returns NULL. */
void *alloc_zeroed(size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
/* Makes room for one more in an array of `count` that only this function has allocated. */
void *alloc_grow(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *alloc_string(const char *text) __attribute__((returns_nonnull));
char *alloc_format(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

/* Release what the variable holds, if anything, and leave NULL or -1 in it. errno is kept. */
void alloc_free_at(void *pointer_variable);
void alloc_close_at(int *fd_variable);

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int take_fd(int *fd_variable)
{
    int fd = *fd_variable;
    *fd_variable = -1;
    return fd;
}
