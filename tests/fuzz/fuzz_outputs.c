/* The input is in turn a display, a reply and each kind of comm message. */
#include "common/json/jsontext.h"
#include "kernel/output/bundles.h"
#include "kernel/output/comm_filter.h"
#include "kernel/output/passwords.h"
#include "tests/fuzz/fuzz.h"

static void check_json(struct buffer *out)
{
    require(jsontext_is_object(buffer_slice(out), JSONTEXT_STRICT));
    buffer_clear(out);
}

static void check_comms(const struct policy *policy, struct slice state)
{
    static const char *const kinds[] = {"Label", "Text", "Image", "Layout", "Link", "Output"};
    struct comm_filter filter = {.policy = policy};
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        AUTO_BUFFER out = {0};
        AUTO_FREE char *opening = alloc_format(
            "{\"comm_id\":\"%zu\",\"target_name\":\"jupyter.widget\",\"data\":{\"state\":{"
            "\"_model_module\":\"@jupyter-widgets/base\",\"_model_name\":\"%sModel\"}}}",
            i / 2, kinds[i / 2]);
        AUTO_FREE char *update =
            alloc_format("{\"comm_id\":\"%zu\",\"data\":{\"method\":\"update\",\"state\":%.*s}}",
                         i / 2, SLICE_ARGS(state));
        struct publication message = {i % 2 ? "comm_msg" : "comm_open", SLICE("{}"),
                                      slice_of(i % 2 ? update : opening), SLICE("")};
        if (comm_filter_apply(&filter, &message, &out))
            check_json(&out);
        buffer_clear(&out);
        message.content = state;
        if (comm_filter_apply(&filter, &message, &out))
            check_json(&out);
    }
    comm_filter_free(&filter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    struct policy policy = {.active_output = ACTIVE_OUTPUT_ISOLATE};
    struct passwords passwords = {0};
    AUTO_BUFFER out = {0};
    if (!jsontext_is_object(input, JSONTEXT_STRICT))
        return 0;
    AUTO_FREE char *display = alloc_format("{\"data\":%.*s}", SLICE_ARGS(input));
    bundles_filter_output(&policy, slice_of(display), &out);
    check_json(&out);
    bundles_filter_reply(&policy, input, &out);
    check_json(&out);
    check_comms(&policy, input);
    passwords_add(&passwords, SLICE("\"data\""));
    passwords_hide_in_json(&passwords, input, &out);
    check_json(&out);
    passwords_free(&passwords);
    return 0;
}
