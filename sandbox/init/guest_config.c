#include "sandbox/init/guest_config.h"

const struct field GUEST_ORDERS_FIELDS[] = {
    {FIELD_LIST, offsetof(struct guest_orders, modules)},
    {FIELD_LIST, offsetof(struct guest_orders, constants)},
    {FIELD_LIST, offsetof(struct guest_orders, command)},
    {FIELD_LIST, offsetof(struct guest_orders, env)},
    {FIELD_STRING, offsetof(struct guest_orders, folder)},
    {FIELD_NUMBER, offsetof(struct guest_orders, umask)},
    {FIELD_NUMBER, offsetof(struct guest_orders, memory)},
    {FIELD_NUMBER, offsetof(struct guest_orders, pids)},
    {FIELD_NUMBER, offsetof(struct guest_orders, file_size)},
    {FIELD_NUMBER, offsetof(struct guest_orders, open_files)},
    {FIELD_NUMBER, offsetof(struct guest_orders, most_open_files)},
    {FIELD_END, 0},
};
