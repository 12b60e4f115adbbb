/* --image: one of Podman's images, unpacked once into the cache, as a base that sandboxes share. */
#pragma once

#include "sandbox/policy/spec.h"

/* Makes it the spec's `runtime`, and adds its variables. It pulls nothing. */
int image_configure(struct spec *spec, const struct policy *policy, const char *podman,
                    struct error *error);
