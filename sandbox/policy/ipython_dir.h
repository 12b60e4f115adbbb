/* The part of the user's IPython folder that a sandbox gets: no history, and no connection files.
 */
#pragma once

#include "sandbox/policy/spec.h"

#define IPYTHON_PROFILE "profile_default"

/* Mounts its startup files, settings and extensions where worker/ipython/user_profile.py looks. */
void ipython_dir_show(const char *folder, struct spec *spec);
/* Appends a notice if the user has some, and has not said what is to become of them. */
void ipython_dir_tell_if_left_out(const struct policy *policy, struct buffer *notices);
