/* A stamp is a number that stands for one version of a file. Change indexes store them. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

/* In nanoseconds. The dates of files lag behind the clock by less than this. */
#define FILE_VERSION_DATE_LAG 20000000

/* The ones that no file has. */
enum { FILE_VERSION_ABSENT, FILE_VERSION_UNKNOWN, FILE_VERSION_CONSTANT, FILE_VERSION_FIRST_FREE };

uint64_t file_version_of(const struct stat *status);
/* Of what a path leads to, or 0. */
uint64_t file_version_of_path(const char *path);
