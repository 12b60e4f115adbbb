/* The system calls that take a path, or change a file by its descriptor. */
#pragma once

#include "sandbox/broker/lookup.h"

/* Adds the rules that bring them to the broker. */
int file_calls_trap(scmp_filter_ctx filter);
/* Carries one out, and sets its result. Returns false if it is none of them. */
bool file_calls_serve(const struct lookup *lookup, long *result);
