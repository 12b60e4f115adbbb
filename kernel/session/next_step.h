/* Decides what a session does next. Both are callbacks of its timers. */
#pragma once

/* Takes the next step towards running the job, or towards being ready for one. */
void next_step_take(void *session);
void next_step_on_idle(void *session);
