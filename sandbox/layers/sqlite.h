/*
 * Reads an SQLite database together with its write-ahead log or rollback journal, by the file
 * format alone: the files may be hostile, and are never opened with SQLite itself.
 */
#pragma once

#include "common/alloc.h"

#include <stdbool.h>
#include <stdint.h>

/* A file to copy, with the logs that it has if it is a database. Those that it lacks are -1. */
struct source {
    int file, wal, journal;
};

#define AUTO_SOURCE CLEANUP(source_close) struct source

/* The endings of the files that go with a database. It ends in NULL. */
extern const char *const SQLITE_LOGS[];

void source_close(struct source *source);
/* The path of the database that `path` would go with, or NULL. The caller frees it. */
char *sqlite_find_database(const char *path);
/* An empty file with the name of one counts, since a database is that until its first commit. */
bool sqlite_may_be_database(int file, const char *path);
bool sqlite_is_database(const struct source *source);
/* Turns a copy of the file into the last committed state, which needs no log. */
int sqlite_apply_logs(const struct source *source, int copy);
/* A number for the last committed state. It is never 0. */
uint64_t sqlite_digest(const struct source *source);
/* Whether that is the digest of the file alone, or of any commit in its logs. */
bool sqlite_had_digest(const struct source *source, uint64_t digest);
