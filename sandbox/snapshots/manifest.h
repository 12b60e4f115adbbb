/* What a folder holds at one time. The contents of its files are in a file store. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct manifest_entry {
    char *path;
    char *link;    /* its text, or "" */
    uint64_t mode; /* 0 where there is nothing */
    uint64_t size, date, inode;
    uint64_t stamp;    /* FILE_VERSION_UNKNOWN if it could change and keep its stamp */
    uint64_t contents; /* their number in the store, or 0 if they have not been copied */
};

/* All zeroes is an empty one. Once sorted, each folder is followed by all that is in it. */
struct manifest {
    struct manifest_entry *items;
    size_t count;
};

#define AUTO_MANIFEST CLEANUP(manifest_free) struct manifest
#define FOR_EACH_ENTRY(manifest)                                                                   \
    for (struct manifest_entry *entry = (manifest)->items;                                         \
         entry < (manifest)->items + (manifest)->count; entry++)

/* For what `root` has at that path. The result is valid until the next call. */
struct manifest_entry *manifest_add(struct manifest *self, int root, const char *path,
                                    const struct stat *status);
void manifest_copy_entry(struct manifest *self, const struct manifest_entry *entry);
/* Adds all that is beneath `root`, sorted. Returns a negative errno if a part cannot be read. */
int manifest_scan(struct manifest *self, int root);
/* Returns NULL if it has none. */
struct manifest_entry *manifest_find(const struct manifest *self, const char *path);
/* Whether the two have the same names, and their files the same sizes and dates. */
bool manifest_looks_same(const struct manifest *one, const struct manifest *other);
/* Returns false if that folder has none of that name. */
bool manifest_load(struct manifest *self, const char *folder, const char *name);
int manifest_save(const struct manifest *self, const char *folder, const char *name,
                  struct error *error);
void manifest_sort(struct manifest *self);
void manifest_free(struct manifest *self);
