/* A broker as its launcher holds it: the files that its view needs, its tables and its channels. */
#pragma once

#include "sandbox/broker/broker.h"
#include "sandbox/launcher/handles.h"

struct broker_handle {
    struct broker_options options;      /* with the broker's ends */
    int channels[BROKER_CHANNEL_COUNT]; /* the launcher's */
    char *init;                         /* its path on the host */
};

/* Before the broker starts. It makes the handles that a sandbox with namespaces would send. */
struct broker_handle *broker_handle_new(const struct spec *spec, const struct mount_plan *plan,
                                        int handles[HANDLE_COUNT], struct error *error);
/* Once it has its ends. */
void broker_handle_let_go(struct broker_handle *self);
/* Has it show the plan as that now is, with or without the replay overlay. */
int broker_handle_show(struct broker_handle *self, const struct mount_plan *plan, bool overlaid,
                       struct error *error);
/* It accepts NULL. */
void broker_handle_free(struct broker_handle *self);
