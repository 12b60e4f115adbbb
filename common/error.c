#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

static void append(struct error *error, const char *separator, const char *text)
{
    size_t used = strlen(error->text);
    snprintf(error->text + used, sizeof error->text - used, "%s%s", separator, text);
}

int error_set(struct error *error, const char *format, ...)
{
    FORMAT_INTO(error->text, format);
    return -EINVAL;
}

int error_errno(struct error *error, const char *format, ...)
{
    int code = errno > 0 ? errno : EIO;
    FORMAT_INTO(error->text, format);
    append(error, ": ", strerror(code));
    return -code;
}

int error_wrap(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    FORMAT_INTO(error->text, format);
    append(error, ": ", cause.text);
    return -EINVAL;
}

int error_advise(struct error *error, const char *remedy)
{
    append(error, "\n", remedy);
    return -EINVAL;
}

void log_line(const char *format, ...)
{
    char line[4096];
    FORMAT_INTO(line, format);
    for (char *c = line; *c; c++)
        if (((unsigned char)*c < ' ' && *c != '\n') || *c == 0x7f)
            *c = '?';
    fprintf(stderr, "redoubt: %s\n", line);
}
