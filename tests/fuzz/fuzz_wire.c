/* Each line of the input is one frame of a client's message. */
#include "common/json/jsontext.h"
#include "common/utf8.h"
#include "kernel/jupyter/execute.h"
#include "tests/fuzz/fuzz.h"

static void check_accepted(struct request *request)
{
    AUTO_BUFFER echoed = {0};
    AUTO_BUFFER header = {0};
    utf8_append_repaired(&echoed, request->wire.parts[WIRE_HEADER]);
    require(jsontext_is_object(buffer_slice(&echoed), JSONTEXT_STRICT));
    wire_append_header(&(struct wire_author){0}, request->wire.type, &header);
    require(jsontext_is_object(buffer_slice(&header), JSONTEXT_STRICT));

    struct error error;
    if (request_check(request, &error) < 0 || execute_parse(request, &error) < 0)
        return;
    AUTO_BUFFER input = {0};
    execute_append_input(request, &input);
    require(jsontext_is_object(buffer_slice(&input), JSONTEXT_STRICT));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    struct slice frames[32];
    size_t count = 0;
    while (count < COUNT_OF(frames) && slice_take_line(&text, &frames[count]))
        count++;
    struct error error;
    struct request request = {0};
    struct signer *keyed = signer_new("key", "sha256", &error);
    require(wire_parse(&request.wire, frames, count, keyed, &error) < 0);
    signer_free(keyed);
    struct signer *open = signer_new("", "", &error);
    if (wire_parse(&request.wire, frames, count, open, &error) == 0)
        check_accepted(&request);
    signer_free(open);
    return 0;
}
