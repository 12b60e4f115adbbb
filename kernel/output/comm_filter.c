#include "kernel/output/comm_filter.h"

#include "common/json/jsontext.h"
#include "kernel/output/bundles.h"
#include "kernel/output/widget_state.h"

#define TARGET "jupyter.widget"
#define MAX_ID_SIZE 100
#define SNIFFED_SIZE KIB

#define STAND_IN                                                                                   \
    "{\"_model_name\":\"HTMLModel\",\"_model_module\":\"@jupyter-widgets/controls\","              \
    "\"_model_module_version\":\"2.0.0\",\"_view_name\":\"HTMLView\",\"_view_module\":"            \
    "\"@jupyter-widgets/controls\",\"_view_module_version\":\"2.0.0\",\"value\":"                  \
    "\"[redoubt] This widget brings its own code. " BUNDLES_ADVICE "\"}"

/* These take an id as it stands between its quotes. */

static bool is_id(struct slice id)
{
    return id.size && id.size <= MAX_ID_SIZE && !slice_has_any(id, "\\<") &&
           !slice_starts_with(id, "__");
}

static json_t *find_record(const struct comm_filter *self, struct slice id)
{
    return is_id(id) ? json_object_getn(self->kinds, id.data, id.size) : NULL;
}

static enum widget_kind find_kind(const struct comm_filter *self, struct slice id)
{
    return (enum widget_kind)json_integer_value(find_record(self, id));
}

static struct widget_attribute find_end(const struct comm_filter *self, struct slice end)
{
    struct slice items = jsontext_opens_array(end) ? jsontext_inside(end) : SLICE("");
    struct slice model = SLICE("");
    struct slice name = SLICE("");
    jsontext_take_item(&items, &model);
    jsontext_take_item(&items, &name);
    model = jsontext_unquoted(model);
    return (struct widget_attribute){slice_skip(&model, "IPY_MODEL_") ? find_kind(self, model)
                                                                      : WIDGET_UNKNOWN,
                                     jsontext_unquoted(name)};
}

static bool has_unsafe_link(const struct comm_filter *self, enum widget_kind kind,
                            struct slice state)
{
    if (kind < WIDGET_LINK)
        return false;
    struct widget_attribute source = find_end(self, jsontext_member(state, "source"));
    struct widget_attribute target = find_end(self, jsontext_member(state, "target"));
    return !widget_state_may_link(source, target) ||
           (kind == WIDGET_LINK && !widget_state_may_link(target, source));
}

static void note_opening(struct comm_filter *self, struct slice id, struct slice state)
{
    enum widget_kind kind = widget_state_find_kind(state);
    if (has_unsafe_link(self, kind, state)) {
        kind = WIDGET_UNKNOWN;
        self->notice = "A link between widgets was left out, since the page would copy values "
                       "unchecked. ipywidgets.link does the same in Python.";
    }
    if (!self->kinds)
        self->kinds = json_object();
    if (is_id(id) && !find_record(self, id) &&
        json_object_size(self->kinds) < COMM_FILTER_MAX_WIDGETS)
        json_object_setn_new(self->kinds, id.data, id.size, json_integer(kind));
}

/* A state that names its class makes a widget anew in the page. */
static void append_state(struct comm_filter *self, struct slice id, struct slice state,
                         struct buffer *out)
{
    enum widget_kind kind = find_kind(self, id);
    bool is_whole = jsontext_member(state, "_model_name").size;
    if (kind && !has_unsafe_link(self, kind, state)) {
        const char *notice = widget_state_filter(self->policy, kind, state, out);
        self->notice = notice ? notice : self->notice;
    } else if (is_whole) {
        buffer_append(out, SLICE(STAND_IN));
    } else {
        buffer_printf(out, "{}");
    }
}

/* A browser takes a video that begins so for a list of URLs. */
static bool is_playlist(struct slice bytes)
{
    return slice_contains(slice_head(bytes, SNIFFED_SIZE), "#EXTM3U");
}

/* Binary values go only into "value". The path of any other leads to where nothing reads it. */
static void append_buffer_paths(const struct publication *message, struct slice data,
                                bool is_of_all, struct buffer *out)
{
    struct slice paths = jsontext_member(data, "buffer_paths");
    struct slice buffers = message->buffers;
    struct slice bytes;
    paths = jsontext_opens_array(paths) ? jsontext_inside(paths) : SLICE("");
    buffer_printf(out, ",\"buffer_paths\":[");
    for (struct slice path;
         jsontext_take_item(&paths, &path) && frame_take_part(&buffers, &bytes);) {
        struct slice steps = jsontext_opens_array(path) ? jsontext_inside(path) : SLICE("");
        struct slice id = SLICE("");
        struct slice step = SLICE("");
        bool is_fit = !is_playlist(bytes) &&
                      (!is_of_all ||
                       (jsontext_take_item(&steps, &id) && is_id(jsontext_unquoted(id)) &&
                        jsontext_take_item(&steps, &step) && slice_equals(step, "\"state\""))) &&
                      jsontext_take_item(&steps, &step) && slice_equals(step, "\"value\"");
        while (is_fit && jsontext_take_item(&steps, &step))
            is_fit =
                jsontext_count(step, UINT64_MAX) != UINT64_MAX || slice_equals(step, "\"content\"");
        jsontext_append_separator(out);
        buffer_append(out, is_fit      ? path
                           : is_of_all ? SLICE("[\"unused\",\"unused\"]")
                                       : SLICE("[\"unused\"]"));
    }
    buffer_printf(out, "]");
}

/* The answer to a page that has been loaded again. */
static void append_states(struct comm_filter *self, struct slice states, struct buffer *out)
{
    struct slice members = jsontext_opens_object(states) ? jsontext_inside(states) : SLICE("");
    struct slice key;
    struct slice value;
    buffer_printf(out, "{");
    while (jsontext_take_member(&members, &key, &value)) {
        AUTO_BUFFER state = {0};
        struct slice id = jsontext_unquoted(key);
        if (!find_record(self, id))
            continue;
        append_state(self, id, jsontext_member(value, "state"), &state);
        jsontext_append_key(out, id);
        buffer_printf(out, "{\"state\":%s", buffer_string(&state));
        static const char *const names[] = {"_model_name", "_model_module",
                                            "_model_module_version"};
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            struct slice name = jsontext_member(buffer_slice(&state), names[i]);
            if (name.size)
                buffer_printf(out, ",\"%s\":%.*s", names[i] + 1, SLICE_ARGS(name));
        }
        buffer_printf(out, "}");
    }
    buffer_printf(out, "}");
    self->notice = NULL; /* it has been told before */
}

/* A page acts on these whatever the kernel knows of the comm, and however they are spelt. */
static bool find_setting_method(struct slice data, struct buffer *method)
{
    struct slice members = jsontext_opens_object(data) ? jsontext_inside(data) : SLICE("");
    struct slice key;
    struct slice value;
    while (jsontext_take_member(&members, &key, &value)) {
        AUTO_BUFFER name = jsontext_decode(key);
        if (!slice_equals(buffer_slice(&name), "method"))
            continue;
        buffer_clear(method);
        jsontext_append_decoded(method, value);
    }
    return slice_is_among(buffer_slice(method), "update echo_update update_states");
}

/* Returns false if the message is to be dropped. */
static bool append_data(struct comm_filter *self, const struct publication *message,
                        struct slice id, struct buffer *out)
{
    AUTO_BUFFER method = {0};
    struct slice data = jsontext_member(message->content, "data");
    struct slice state = jsontext_member(data, "state");
    if (!find_setting_method(data, &method)) {
        if (find_record(self, id))
            widget_state_append_disarmed(data, out);
        else
            buffer_append(out, data);
        return data.size;
    }
    bool is_of_all = slice_is_among(buffer_slice(&method), "update_states");
    buffer_printf(out, "{\"method\":\"%s\",\"%s\":", buffer_string(&method),
                  is_of_all ? "states" : "state");
    if (is_of_all)
        append_states(self, jsontext_member(data, "states"), out);
    else
        append_state(self, id, state, out);
    append_buffer_paths(message, data, is_of_all, out);
    buffer_printf(out, "}");
    return is_of_all || find_record(self, id);
}

static bool append_opening(struct comm_filter *self, const struct publication *message,
                           struct slice id, struct buffer *out)
{
    struct slice target = jsontext_member(message->content, "target_name");
    struct slice data = jsontext_member(message->content, "data");
    struct slice state = jsontext_member(data, "state");
    /* Without "target_module", by which a page would load code. */
    buffer_printf(out, "\"target_name\":%.*s,\"target_module\":null,\"data\":", SLICE_ARGS(target));
    if (!slice_equals(jsontext_unquoted(target), TARGET)) {
        buffer_append(out, data.size ? data : SLICE("{}"));
        return jsontext_is_string(target) && !slice_has_any(target, "\\") &&
               !slice_contains(target, TARGET);
    }
    note_opening(self, id, state.size ? state : data);
    if (!state.size) { /* as ipywidgets 6 sends it */
        append_state(self, id, data, out);
        return find_record(self, id);
    }
    buffer_printf(out, "{\"state\":");
    append_state(self, id, state, out);
    append_buffer_paths(message, find_kind(self, id) ? data : SLICE("{}"), false, out);
    buffer_printf(out, "}");
    return find_record(self, id);
}

bool comm_filter_apply(struct comm_filter *self, const struct publication *message,
                       struct buffer *out)
{
    struct slice id = jsontext_member(message->content, "comm_id");
    self->notice = NULL;
    if (!jsontext_is_string(id))
        return false;
    buffer_printf(out, "{\"comm_id\":%.*s,", SLICE_ARGS(id));
    bool opens = !strcmp(message->type, "comm_open");
    if (!opens)
        buffer_printf(out, "\"data\":");
    bool is_kept =
        (opens ? append_opening : append_data)(self, message, jsontext_unquoted(id), out);
    buffer_printf(out, "}");
    return is_kept;
}

void comm_filter_free(struct comm_filter *self)
{
    json_decref(self->kinds);
}
