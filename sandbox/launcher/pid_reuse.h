/*
 * Gives a restored worker the pid of the dead one. Many libraries compare pids to tell a fork, and
 * would drop their threads, locks and connections.
 */
#pragma once

/*
 * Has the next process of a sandbox get the lowest free pid, which is the worker's. `init` is a
 * pidfd. Where Linux refuses, as with a read-only /proc/sys, the worker just gets another pid.
 */
void pid_reuse_rewind(int init);
