/* Why a file that should be a notebook is no JSON object. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Sets the error, which starts "it ...", and returns a negative errno. */
int parse_error_explain(struct slice text, struct error *error);
