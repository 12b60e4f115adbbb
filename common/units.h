/* Sizes and times: the one time unit, and both as people write and read them. */
#pragma once

#include "common/error.h"

#include <stdint.h>
#include <time.h>

typedef uint64_t usec_t;

#define MSEC ((usec_t)1000)
#define SECOND (1000 * MSEC)

/* The monotonic clock. */
usec_t units_now(void);
/* The calendar, in nanoseconds, which is what files carry. */
uint64_t units_date(void);
uint64_t units_nanoseconds(struct timespec time);
struct timespec units_timespec(uint64_t nanoseconds);

/* 512M, 2G, 1.5GiB: all in powers of 1024. A bare number is bytes. */
int units_parse_size(const char *text, uint64_t *bytes, struct error *error);
/* 500ms, 30s, 10m, 1h. A bare number is seconds. */
int units_parse_time(const char *text, usec_t *time, struct error *error);
/* 2 or 0.5, in thousandths. */
int units_parse_share(const char *text, uint64_t *thousandths, struct error *error);
int units_parse_count(const char *text, uint64_t *count, struct error *error);

/* Returned by value, so that `units_size(n).text` can stand among printf's arguments. */
struct quantity {
    char text[32];
};

struct quantity units_size(uint64_t bytes);
struct quantity units_time(usec_t time);
