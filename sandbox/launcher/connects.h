/* In a sandbox with a network namespace: leads each TCP connection that is to leave it to the
 * proxy. */
#pragma once

#include "common/strlist.h"

/* In the sandbox. Returns the listener, or -1 before Linux 5.19, or beneath another one. */
int connects_listen(void);
/* Takes one call that waits. */
void connects_serve(int listener, const struct strlist *hosts);
