/* What Linux keeps of a process outside its memory, and hands to a fork but not to a new program.
 */
#pragma once

#include "worker/preload/preload.h"

void settings_record(void);
/* In a process that has come from a dump. */
void settings_restore(void);
