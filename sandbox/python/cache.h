/*
 * What a script has printed in a Python, kept in the cache folder for as long as that Python, this
 * program and the paths that it depends on are as they were. Old ones are removed after a week.
 */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

/* $XDG_CACHE_HOME/redoubt, or NULL if there is no home. The caller frees it. */
char *python_cache_folder(void);
/* Its file, which the caller frees; or NULL, which the rest accept. */
char *python_cache_locate(const char *executable, const char *topic);
bool python_cache_read(const char *entry, struct buffer *text);
/* It is not kept if one of the `watched` has changed around the date at which the script began. */
void python_cache_write(const char *entry, struct slice text, const struct strlist *watched,
                        uint64_t since);
