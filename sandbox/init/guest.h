/*
 * The first process of a virtual machine. It makes there what container_setup.c makes on the host:
 * a root, limits, and a pid namespace whose process 1 has the stream and no powers. Then it
 * outwaits that process, and switches the machine off.
 */
#pragma once

/* Returns only in that process, with the arguments under which it is to go on as init. */
char **guest_enter(int *count);
