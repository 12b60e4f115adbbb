/* A stamp is a number that stands for one version of a file. Ledgers store them. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

/* In nanoseconds. The dates of files lag behind the clock by less than this. */
#define STAMP_DATE_LAG 20000000

/* The ones that no file has. */
enum { STAMP_ABSENT, STAMP_UNKNOWN, STAMP_CONSTANT, STAMP_FIRST_FREE };

uint64_t stamp_of(const struct stat *status);
/* Of what a path leads to, or 0. */
uint64_t stamp_of_path(const char *path);
