/* Landlock. A process that is confined can also look into no process outside its confinement. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

enum landlock_grant { GRANT_RUN, GRANT_READ, GRANT_READ_AND_WRITE, GRANT_ALL };

bool landlock_rules_work(void);
/* Where Linux can, the rules also keep signals within, and with `refuses_tcp` do that. */
int landlock_rules_new(bool refuses_tcp);
/* For a file, or all beneath a folder. */
void landlock_rules_grant(int rules, int place, enum landlock_grant grant);
/* Confines this process and its descendants for good. It also sets no_new_privs. */
int landlock_rules_enforce(int rules, struct error *error);
