/* Process 1 of a sandbox whose back end has a runtime, in which another init does the rest. */
#pragma once

/* All signals are blocked. Returns once process 2 has ended. */
void reaper_run(void);
