/* Which notebook a journal's folder belongs to, also after that has been renamed. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

/* `notebook` is its path, or "" for none. */
int notebook_identity_write(const char *folder, const char *notebook, struct error *error);
/* For a notebook whose file has been replaced meanwhile. */
void notebook_identity_renew(const char *folder);
/* `folder` is an open one. */
bool notebook_identity_names(int folder, const char *notebook);
