/*
 * The names of the user's namespace, each with a fingerprint of its value.
 *
 * The worker reports changes as parts: a name, then its fingerprint, "?" if it could take none, or
 * nothing if the name is gone.
 */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

/* The worker keeps within these; they bound what a hostile one can make the kernel hold. */
#define NAMES_MAX_COUNT 100000
#define NAMES_MAX_SIZE 1024

struct names;

/* How one table differs from the one that it should equal. All zeroes is not at all. */
struct names_difference {
    struct strlist lost;
    struct strlist changed; /* also those that should not be there */
    struct strlist unverified;
};

struct names *names_new(void);
void names_free(struct names *names);
void names_update(struct names *names, struct slice changes);
/* Appends, as parts, the names that have a fingerprint. */
void names_list_known(const struct names *names, struct buffer *parts);
void names_compare(const struct names *expected, const struct names *actual,
                   struct names_difference *difference);
void names_difference_free(struct names_difference *difference);
