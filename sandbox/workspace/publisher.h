/* Decides about a sandbox's fresh changes: data files go to the real folder, the rest is held. */
#pragma once

#include "sandbox/outcome.h"
#include "sandbox/spec.h"
#include "sandbox/workspace/survey.h"

/*
 * Without `publish`, all is held. It adds to `mapped` the files that are still open for writing,
 * since those can change without any event.
 */
void publisher_judge(struct survey *survey, const struct spec *spec, bool publish,
                     struct strlist *mapped, struct outcome *outcome);
