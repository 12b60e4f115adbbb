/* Builds a file into the program. The Makefile must list it as a prerequisite of the object. */
#pragma once

#include "common/buffer.h"

/* Defines `struct slice embedded_SYMBOL(void)`. */
#define EMBED(symbol, path)                                                                        \
    __asm__(".pushsection .rodata\n"                                                               \
            "embedded_start_" #symbol ": .incbin \"" path "\"\n"                                   \
            "embedded_end_" #symbol ":\n"                                                          \
            ".popsection");                                                                        \
    __attribute__((visibility("hidden"))) extern const char embedded_start_##symbol[],             \
        embedded_end_##symbol[];                                                                   \
    static struct slice embedded_##symbol(void)                                                    \
    {                                                                                              \
        uintptr_t size = (uintptr_t)embedded_end_##symbol - (uintptr_t)embedded_start_##symbol;    \
        return (struct slice){embedded_start_##symbol, size};                                      \
    }
