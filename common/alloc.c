#include "common/alloc.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("redoubt: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *alloc_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *alloc_resize(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count ? count : 1, size));
}

void *alloc_grow(void *memory, size_t count, size_t size)
{
    bool full = !memory || !(count & (count - 1));
    return full ? alloc_resize(memory, count ? 2 * count : 1, size) : memory;
}

char *alloc_string(const char *text)
{
    return checked(strdup(text));
}

char *alloc_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(size < 0 ? NULL : text);
}

void alloc_free_at(void *pointer_variable)
{
    void **variable = pointer_variable;
    free(*variable);
    *variable = NULL;
}

void alloc_close_at(int *fd_variable)
{
    int saved = errno;
    if (*fd_variable >= 0)
        close(*fd_variable);
    *fd_variable = -1;
    errno = saved;
}
