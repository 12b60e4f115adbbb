#include "kernel/context/variables.h"

#define MAX_VALUES_SIZE (4 * MIB)

void variables_request(struct variables *self, struct process *process)
{
    if (self->stage != VARIABLES_WANTED)
        return;
    self->stage = VARIABLES_REQUESTED;
    process_request(process, PROCESS_VARIABLES_REQUEST,
                    &(struct worker_request){.verb = "variables"});
}

void variables_keep(struct variables *self, const struct history *history,
                    const struct passwords *passwords, struct slice values)
{
    AUTO_BUFFER room = {0};
    values = values.size < MAX_VALUES_SIZE ? values : SLICE("");
    buffer_set(&self->values, passwords_hide_in_json(passwords, values, &room));
    self->since = history->count;
}
