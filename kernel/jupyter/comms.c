#include "kernel/jupyter/comms.h"

#include "common/json/jsontext.h"
#include "common/json/jsontree.h"

struct comms {
    json_t *open; /* as comm_info_reply has them */
};

struct comms *comms_new(void)
{
    struct comms *comms = alloc_zeroed(sizeof *comms);
    comms->open = json_object();
    return comms;
}

void comms_free(struct comms *comms)
{
    json_decref(comms->open);
    free(comms);
}

/* A string member, or NULL. */
static json_t *load_name(struct slice content, const char *key)
{
    struct slice value = jsontext_member(content, key);
    return jsontext_is_string(value) ? jsontree_load(value, COMMS_MAX_NAME_SIZE, JSON_DECODE_ANY)
                                     : NULL;
}

void comms_observe(struct comms *comms, const char *type, struct slice content)
{
    bool opens = !strcmp(type, "comm_open");
    json_auto_t *id = opens || !strcmp(type, "comm_close") ? load_name(content, "comm_id") : NULL;
    if (id && !opens)
        json_object_del(comms->open, json_string_value(id));
    else if (id && json_object_size(comms->open) < COMMS_MAX_COUNT)
        json_object_set_new(comms->open, json_string_value(id),
                            json_pack("{s:o}", "target_name", load_name(content, "target_name")));
}

void comms_append_info(const struct comms *comms, struct slice request, struct buffer *reply)
{
    json_auto_t *target = load_name(request, "target_name");
    json_t *matching = json_object();
    const char *id;
    json_t *comm;
    json_object_foreach (comms->open, id, comm)
        if (!target || json_equal(target, json_object_get(comm, "target_name")))
            json_object_set(matching, id, comm);
    json_auto_t *content = json_pack("{s:s, s:o}", "status", "ok", "comms", matching);
    jsontree_append(reply, content, 0);
}

void comms_close_others(struct comms *comms, struct slice kept, struct iopub *iopub,
                        struct slice parent)
{
    json_auto_t *ids = json_loadb(kept.data, kept.size, 0, NULL);
    json_auto_t *closing = comms->open;
    comms->open = json_object();
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (json_object_set(comms->open, id, json_object_get(closing, id)) == 0)
            json_object_del(closing, id);
    }
    if (json_object_size(closing))
        iopub_write(iopub, parent, true,
                    json_array_size(ids) ? SLICE("[redoubt] The newest widgets have been closed. "
                                                 "Display them again to use them.\n")
                                         : SLICE("[redoubt] Widgets on the page have been closed. "
                                                 "Display them again to use them.\n"));
    const char *id;
    json_t *comm;
    json_object_foreach (closing, id, comm) {
        json_auto_t *content = json_pack("{s:s, s:{}}", "comm_id", id, "data");
        AUTO_BUFFER text = {0};
        jsontree_append(&text, content, 0);
        iopub_announce(iopub, parent, "comm_close", buffer_slice(&text));
    }
}
