#include "sandbox/init/guest_config.h"

#define FIELD(name) FIELD_OF(guest_config, name)
const struct field GUEST_CONFIG_FIELDS[] = {
    FIELD(modules),   FIELD(constants),  FIELD(command),         FIELD(env),
    FIELD(folder),    FIELD(umask),      FIELD(memory),          FIELD(pids),
    FIELD(file_size), FIELD(open_files), FIELD(most_open_files), {FIELD_END, 0}};
