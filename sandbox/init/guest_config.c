#include "sandbox/init/guest_config.h"

const struct field GUEST_CONFIG_FIELDS[] = {
    {FIELD_LIST, offsetof(struct guest_config, modules)},
    {FIELD_LIST, offsetof(struct guest_config, constants)},
    {FIELD_LIST, offsetof(struct guest_config, command)},
    {FIELD_LIST, offsetof(struct guest_config, env)},
    {FIELD_STRING, offsetof(struct guest_config, folder)},
    {FIELD_NUMBER, offsetof(struct guest_config, umask)},
    {FIELD_NUMBER, offsetof(struct guest_config, memory)},
    {FIELD_NUMBER, offsetof(struct guest_config, pids)},
    {FIELD_NUMBER, offsetof(struct guest_config, file_size)},
    {FIELD_NUMBER, offsetof(struct guest_config, open_files)},
    {FIELD_NUMBER, offsetof(struct guest_config, most_open_files)},
    {FIELD_END, 0},
};
