/* A policy made concrete: all that a back end needs to start one sandbox. */
#pragma once

#include "sandbox/policy.h"
#include "sandbox/python.h"
#include "sandbox/store.h"

/* Where a sandbox finds the cache that lasts between the sessions of one folder. */
#define SPEC_CACHE "/var/cache/redoubt"

/* Paths are absolute. They are bytes, not text, which is why a spec does not travel as JSON. */
struct spec {
    struct strlist command;
    struct strlist env;
    struct strlist exposed; /* read-only, besides the system's programs */
    struct strlist mounts;  /* as in the policy */
    struct strlist hidden;  /* even where they lie within something that is visible */
    char *folder;           /* the working folder */
    char *home;
    char *user;
    char *store;
    char *cache;
    uint64_t memory;
    uint64_t pids;
    uint64_t limits; /* an enum limits_mode */
};

/* What the program that owns a sandbox adds to the policy. */
struct spec_extras {
    const char *folder;       /* the working folder */
    struct strlist arguments; /* for the worker */
    struct strlist env;
    struct strlist hidden;
};

int spec_build(struct spec *spec, const struct policy *policy, const struct python *python,
               const struct spec_extras *extras, struct error *error);
void spec_use_store(struct spec *spec, const struct store *store);
void spec_free(struct spec *spec);

/* As a frame's payload. */
void spec_encode(const struct spec *spec, struct buffer *payload);
bool spec_decode(struct spec *spec, struct slice payload);
