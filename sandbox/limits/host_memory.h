/* How much more memory the host can give before it has to kill something. */
#pragma once

#include <stdint.h>

/* It leaves a reserve, and heeds the limit of a container that it runs in. */
uint64_t host_memory_measure(void);
