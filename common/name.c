#include "common/name.h"

#include <string.h>

#define MAX_NAME 100

int name_check(const char *name, struct error *error)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    if (!*name || *name == '.' || name[strspn(name, allowed)] || strlen(name) > MAX_NAME)
        return error_set(
            error, "'%s' must be 1 to %d letters, digits, '.', '_' and '-', and not start with '.'",
            name, MAX_NAME);
    return 0;
}
