#pragma once

#include <stdbool.h>

/*
 * An overlay cannot copy up a file whose owner or group the sandbox does not know, and says
 * EOVERFLOW to a program that may write to it. After that error, this puts a copy in its place.
 * It returns whether to try again, and leaves errno as it was.
 */
bool copy_up_after_error(int at, const char *path);
