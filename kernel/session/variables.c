#include "kernel/session/variables.h"

#define MAX_VALUES_SIZE (4 * MIB)

void variables_request(struct variables *variables, struct process *process)
{
    if (variables->stage != VARIABLES_WANTED)
        return;
    variables->stage = VARIABLES_REQUESTED;
    process_request(process, PROCESS_VARIABLES_REQUEST,
                    &(struct worker_request){.verb = "variables"});
}

void variables_keep(struct variables *variables, const struct history *history,
                    const struct passwords *passwords, struct slice values)
{
    AUTO_BUFFER struct buffer room = {0};
    values = values.size < MAX_VALUES_SIZE ? values : SLICE("");
    buffer_set(&variables->values, passwords_hide_in_json(passwords, values, &room));
    variables->since = history->count;
}
