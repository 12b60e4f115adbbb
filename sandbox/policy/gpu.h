/* What --gpu lets a sandbox see. The driver's libraries lie among the system's. */
#pragma once

#include "sandbox/policy/spec.h"

int gpu_show(struct spec *spec, struct error *error);
