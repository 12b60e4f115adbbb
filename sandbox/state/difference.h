/* A held change as a unified diff. */
#pragma once

#include "sandbox/layers/scan.h"

#include <stdio.h>

/* Prints it with control characters masked, since the sandbox chose the text. It runs `diff`. */
int difference_print(FILE *out, const struct scan *scan, const struct change *change,
                     struct error *error);
