/*
 * Hands saved values to forks, and takes them from one. A fork leaves those that it has inherited
 * in a store beside its own, and copies them only once it has to restore any.
 */
#pragma once

#include "sandbox/snapshots/file_store.h"

/* After the name of the folder of saved values. */
#define SAVED_VALUES_INHERITED ".inherited"
/* A snapshot of the store, which keeps their copies for the next export. */
#define SAVED_VALUES_COPIES "saved"

/* `saved` is always the host's path of that folder. This adds to the store's FILE_STORE_EXPORTED.
 */
int saved_values_export(const char *saved, struct file_store *store, struct error *error);
uint64_t saved_values_size_of_copies(const struct file_store *store);
void saved_values_inherit(const char *saved, const struct file_store *source);
void saved_values_copy_inherited(const char *saved);
/* `names` are pairs: that in the source, and the new one. One that is missing only means a replay.
 */
void saved_values_import(const char *saved, const struct file_store *source, char *const *names);
