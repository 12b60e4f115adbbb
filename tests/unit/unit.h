/* cmocka, with the headers that it needs before it. */
#pragma once

#include "common/buffer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

static inline void assert_slice(struct slice actual, const char *expected)
{
    AUTO_FREE char *text = slice_copy(actual);
    assert_string_equal(text, expected);
}
