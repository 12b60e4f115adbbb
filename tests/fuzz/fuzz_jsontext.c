/* The scanner against jansson, which is the stricter of the two in what it can represent. */
#include "common/json/jsontext.h"
#include "common/utf8.h"
#include "tests/fuzz/fuzz.h"

#include <jansson.h>
#include <string.h>

static bool is_syntax_error(const json_error_t *error)
{
    enum json_error_code code = json_error_code(error);
    return code != json_error_numeric_overflow && code != json_error_null_byte_in_key &&
           !strstr(error->text, "invalid Unicode");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Short enough that nothing in it is nested too deep. */
    struct slice text = slice_head((struct slice){(const char *)data, size}, JSONTEXT_MAX_DEPTH);
    json_error_t error;
    json_auto_t *tree = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &error);
    bool accepted = jsontext_is_object(text, JSONTEXT_STRICT);
    /* jansson passes over a NUL byte after a number or a literal. */
    if (!memchr(text.data, 0, text.size) && (tree || is_syntax_error(&error)))
        require(accepted == json_is_object(tree));
    require(!accepted || jsontext_is_object(text, JSONTEXT_LENIENT));
    jsontext_is_blank_string(jsontext_member(text, "code"));

    AUTO_BUFFER quoted = {0};
    AUTO_BUFFER repaired = {0};
    jsontext_append_string(&quoted, text);
    utf8_append_repaired(&repaired, text);
    json_auto_t *string =
        json_loads(buffer_string(&quoted), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    json_auto_t *expected = json_stringn(buffer_slice(&repaired).data, buffer_size(&repaired));
    require(json_equal(string, expected));
    return 0;
}
