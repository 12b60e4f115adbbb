/* What in a cell's code keeps a rewound session from being as good as a new one. */
#pragma once

#include "common/buffer.h"

/* Words to follow "cell N", or NULL. It errs towards finding one. */
const char *hazards_find(struct slice source);
