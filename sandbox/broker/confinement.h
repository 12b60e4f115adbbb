/* What holds a broker and its sandbox, whatever the broker makes of a call. */
#pragma once

#include "sandbox/broker/view.h"

#include <seccomp.h>

int confinement_of_broker(const struct view *view, struct error *error);
int confinement_of_sandbox(const struct view *view, struct error *error);
/* Adds the refusal of what only a namespace would confine, and a broker cannot carry out. */
int confinement_refuse_rest(scmp_filter_ctx filter);
