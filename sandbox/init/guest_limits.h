/* The limits within a virtual machine, where the host sees neither processes nor their memory. */
#pragma once

#include "common/error.h"
#include "sandbox/init/guest_config.h"

/* Puts this process under them. It comes before the change of root, which hides their settings. */
int guest_limits_enter(const struct guest_config *config, struct error *error);
/* Appends a FRAME_HITS if any has been hit since the last call. Outside a guest, none ever is. */
void guest_limits_tell(struct buffer *out);
