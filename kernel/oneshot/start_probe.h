/* Finds out whether a policy works here, by starting an interpreter under it. */
#pragma once

#include "sandbox/policy/policy.h"
#include "sandbox/python/python.h"

/* Waits for the result. */
int start_probe_run(const struct policy *policy, const struct python *python,
                    const struct strlist *worker_arguments, struct error *error);
