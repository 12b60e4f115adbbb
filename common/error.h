/* Errors that gain context on the way up and are reported once, and the log they end in. */
#pragma once

#include "common/alloc.h"

#include <stdarg.h>
#include <stdio.h>

struct error {
    char text[2048];
};

/* In a function that takes a format and its arguments. */
#define FORMAT_INTO(array, format)                                                                 \
    ({                                                                                             \
        va_list list;                                                                              \
        va_start(list, format);                                                                    \
        vsnprintf(array, sizeof(array), format, list);                                             \
        va_end(list);                                                                              \
    })

/* For a caller that has no use for the text. */
#define ERROR_IGNORED (&(struct error){""})

/* Each returns a negative errno, so that a failing function can `return error_...(...)`. */
int error_set(struct error *error, const char *format, ...) PRINTF(2, 3);
/* Ends the text with the description of errno. */
int error_errno(struct error *error, const char *format, ...) PRINTF(2, 3);
/* Puts "context: " before the text. */
int error_wrap(struct error *error, const char *format, ...) PRINTF(2, 3);
/* Adds what the user can do about it, on a line of its own. */
int error_advise(struct error *error, const char *remedy);

/* Writes to standard error. Control characters are masked, since peers choose some of the text. */
void log_line(const char *format, ...) PRINTF(1, 2);
