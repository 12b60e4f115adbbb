#pragma once

#include <stdbool.h>

/* Whether this is the back end landlock. It leaves errno as it was. */
bool has_broker(void);
