/*
 * The machine monitor: the program that runs a guest. qemu.c is the one driver there is.
 *
 * Its machine has the shares and the port of init/guest_config.h, and no network. The port leads
 * to INIT_STREAM_FD, and the console to stdout. The monitor ends when the guest restarts.
 */
#pragma once

#include "sandbox/policy/spec.h"

/* What it needs besides the guest's memory, and its threads. */
#define VMM_MEMORY (288 * MIB)
#define VMM_PIDS 112

/* None of its paths has a comma. */
struct machine {
    const char *kernel, *initramfs;
    const char *arguments; /* for the first process */
    const char *root;      /* what both shares show */
    uint64_t memory;
    uint64_t processors; /* at most */
};

/* As a back end's `configure` and `list_command`. The spec's notes and devices are the monitor's.
 */
int vmm_configure(struct spec *spec, struct error *error);
void vmm_list_command(const struct spec *spec, const struct machine *machine,
                      struct strlist *command);
