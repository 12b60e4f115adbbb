/* Stops and allows the growth of files, for every process of the sandbox but init. */
#pragma once

#include <stdbool.h>

void writes_allow(bool allowed);
