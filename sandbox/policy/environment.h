/* The environment variables that a sandbox starts with. */
#pragma once

#include "sandbox/policy/spec.h"

/* Fills `spec->env` from the rest of the spec. Later lists win; their form is the policy's. */
void environment_build(struct spec *spec, const struct python *python,
                       const struct spec_extras *extras, const struct strlist *users);
/* For Python's hashes. */
uint32_t environment_draw_seed(void);
/* Adds a NAME=VALUE of an image, which yields to what is set, but for the default search paths. */
void environment_add_from_image(struct spec *spec, const char *entry);
/* See worker/site/redoubt_preload.py. */
void environment_add_preload(struct spec *spec, const struct strlist *modules);
