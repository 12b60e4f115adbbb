#include "common/units.h"

#include <stdbool.h>
#include <stdio.h>
#include <strings.h>

struct unit {
    const char *spellings[3]; /* the first is the one that is printed */
    uint64_t factor;
};

/* Each table runs from its largest unit down, and ends in a zero factor. */
static const struct unit SIZES[] = {
    {{"TiB", "T", "TB"}, 1ULL << 40}, {{"GiB", "G", "GB"}, 1ULL << 30},
    {{"MiB", "M", "MB"}, 1ULL << 20}, {{"KiB", "K", "KB"}, 1ULL << 10},
    {{"bytes", "B", ""}, 1},          {{NULL}, 0},
};
static const struct unit TIMES[] = {
    {{"h"}, 3600 * SECOND},
    {{"min", "m"}, 60 * SECOND},
    {{"s", ""}, SECOND},
    {{"ms"}, MSEC},
    {{NULL}, 0},
};
static const struct unit COUNTS[] = {{{""}, 1}, {{NULL}, 0}};

static const struct unit SHARES[] = {{{""}, 1000}, {{NULL}, 0}};

usec_t units_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (usec_t)now.tv_sec * SECOND + (usec_t)now.tv_nsec / 1000;
}

uint64_t units_nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND * 1000 + (uint64_t)time.tv_nsec;
}

uint64_t units_date(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return units_nanoseconds(now);
}

static uint64_t factor_of(const char *suffix, const struct unit *units)
{
    for (; units->factor; units++)
        for (size_t i = 0; i < COUNT_OF(units->spellings) && units->spellings[i]; i++)
            if (!strcasecmp(suffix, units->spellings[i]))
                return units->factor;
    return 0;
}

static bool parse(const char *text, const struct unit *units, uint64_t *value)
{
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double number = strtod(text, &end);
    if (!digits || end != text + digits)
        return false;
    uint64_t factor = factor_of(end + strspn(end, " "), units);
    double product = number * (double)factor;
    /* A positive amount must not round to zero, which means no limit. */
    if (!factor || product >= 0x1p62 || (product > 0 && product < 1))
        return false;
    *value = (uint64_t)(product + 0.5);
    return true;
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    if (!parse(text, SIZES, bytes))
        return error_set(error, "'%s' is not a size like 512M, 2G or 1.5GiB", text);
    return 0;
}

int units_parse_time(const char *text, usec_t *time, struct error *error)
{
    if (!parse(text, TIMES, time))
        return error_set(error, "'%s' is not a time like 500ms, 30s, 10m or 1h", text);
    return 0;
}

int units_parse_share(const char *text, uint64_t *thousandths, struct error *error)
{
    if (!parse(text, SHARES, thousandths))
        return error_set(error, "'%s' is not a number like 2 or 0.5", text);
    return 0;
}

int units_parse_count(const char *text, uint64_t *count, struct error *error)
{
    if (strchr(text, '.') || !parse(text, COUNTS, count))
        return error_set(error, "'%s' is not a whole number", text);
    return 0;
}

static struct quantity format(uint64_t value, const struct unit *units)
{
    while (value < units->factor && units[1].factor)
        units++;
    struct quantity quantity;
    snprintf(quantity.text, sizeof quantity.text, "%.4g %s", (double)value / (double)units->factor,
             units->spellings[0]);
    return quantity;
}

struct quantity units_size(uint64_t bytes)
{
    return format(bytes, SIZES);
}

struct quantity units_time(usec_t time)
{
    return format(time, TIMES);
}

struct timespec units_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
}
