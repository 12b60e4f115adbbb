/*
 * Stops the other threads of the process, and starts them again in a fork.
 *
 * Each is stopped in a signal handler, so its registers, mask and alternate stack lie in a frame on
 * its own stack. In the fork, a new thread with the old one's TLS returns from that frame.
 */
#pragma once

#include "worker/preload/preload.h"

/*
 * Returns a negative errno, and has then stopped none: ENOTSUP where there are threads and this
 * cannot work, ETIMEDOUT if one does not stop.
 */
int threads_stop(void);
/* Forks, as a sibling. It runs no library's handlers, which would forget the threads. */
pid_t threads_clone(void);
void threads_resume(void);
/*
 * In a fork, before that. A worker gets Python's threads too, and each with its old id if that is
 * still to be had, since a recursive mutex knows its owner by it. Returns the last id that has been
 * given out, or a negative errno.
 */
int threads_revive(bool is_worker, bool *have_their_ids);
/* Keeps those from being given out next. `from` is the one that would be. */
void threads_skip_pids(pid_t from, pid_t to);
/* Before the process is replaced by a dump: Linux is to write to the thread's memory no more. */
void threads_detach_own(void);
/* After that, for the thread that had stopped the others. */
void threads_attach_own(void);
