#include "common/frame.h"
#include "common/json/jsontext.h"
#include "common/os/path.h"
#include "common/units.h"
#include "common/utf8.h"
#include "kernel/output/terminal.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

TEST(a_buffer_keeps_its_bytes_in_order_as_it_moves_and_grows)
{
    AUTO_BUFFER buffer = {0};
    uint32_t next = 0;
    for (uint32_t i = 0; i < 30000; i++) {
        buffer_append_u32(&buffer, i);
        if (i % 3) {
            struct slice bytes = buffer_slice(&buffer);
            uint32_t value = 0;
            assert_true(slice_take_u32(&bytes, &value));
            assert_int_equal(value, next++);
            buffer_consume(&buffer, sizeof value);
        }
    }
    assert_int_equal(buffer_size(&buffer), 40000);
}

TEST(a_frame_is_taken_only_when_whole)
{
    AUTO_BUFFER buffer = {0};
    frame_append(&buffer, FRAME_STDOUT, 7, SLICE("text"));
    struct frame frame;
    for (size_t size = 0; size < buffer_size(&buffer); size++) {
        struct slice cut = slice_head(buffer_slice(&buffer), size);
        assert_int_equal(frame_take(&cut, &frame), 0);
        assert_int_equal(cut.size, size);
    }
    struct slice whole = buffer_slice(&buffer);
    assert_int_equal(frame_take(&whole, &frame), 1);
    assert_int_equal(frame.request, 7);
    assert_slice(frame.payload, "text");
}

TEST(an_oversized_frame_or_cut_part_is_refused)
{
    struct slice huge = SLICE("\x01\0\0\x10");
    assert_int_equal(frame_take(&huge, &(struct frame){0}), -EMSGSIZE);
    assert_int_equal(frame_count_parts(SLICE("\1\0\0\0x\0\0\0\0")), 2);
    assert_int_equal(frame_count_parts(SLICE("\2\0\0\0x")), -EBADMSG);
}

TEST(utf8_refuses_overlong_forms_and_surrogates)
{
    static const char *const invalid[] = {"\xc0\x80", "\xe0\x9f\xbf", "\xed\xa0\x80",
                                          "\xf4\x90\x80\x80", "\x80"};
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_int_equal(utf8_character_size(slice_of(invalid[i])), -1);
    assert_int_equal(utf8_character_size(SLICE("\xf4\x8f\xbf\xbf")), 4);
    assert_int_equal(utf8_whole_size(SLICE("a\xf0\x9f\x98")), 1);
    assert_int_equal(utf8_whole_size(SLICE("a\xe2\x82\xac")), 4);
    assert_int_equal(utf8_whole_size(SLICE("a\xff")), 2);
}

TEST(the_scanner_follows_the_json_grammar)
{
    static const char *const good[] = {"{}", " {\"a\" : [1, -0.5e+3, true, null, {}]}\n",
                                       "{\"\\u0000\\/\":\"\xc3\xa9\"}",
                                       "{\"a\":123456789012345678901234567890}"};
    static const char *const bad[] = {"",
                                      "[]",
                                      "{",
                                      "{}x",
                                      "{\"a\":01}",
                                      "{\"a\":1.}",
                                      "{\"a\":[1,]}",
                                      "{\"a\":1,}",
                                      "{a:1}",
                                      "{\"a\":\"\n\"}",
                                      "{\"a\":\"\\x\"}",
                                      "{\"a\":\"\\u12\"}",
                                      "{\"a\":tru}",
                                      "{\"a\":-}"};
    static const char *const only_lenient[] = {"{\"a\":NaN}", "{\"a\":-Infinity}",
                                               "{\"a\":\"plain text \xff\"}"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(jsontext_is_object(slice_of(good[i]), JSONTEXT_STRICT));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(jsontext_is_object(slice_of(bad[i]), JSONTEXT_LENIENT));
    for (size_t i = 0; i < COUNT_OF(only_lenient); i++) {
        assert_true(jsontext_is_object(slice_of(only_lenient[i]), JSONTEXT_LENIENT));
        assert_false(jsontext_is_object(slice_of(only_lenient[i]), JSONTEXT_STRICT));
    }
}

TEST(a_member_is_the_last_of_its_name_in_the_outermost_object)
{
    struct slice object = SLICE("{\"a\":1,\"b\":{\"a\":2,\"c\":3},\"a\": [ 4 ] }");
    assert_slice(jsontext_member(object, "a"), "[ 4 ]");
    assert_slice(jsontext_member(object, "c"), "");
    assert_true(jsontext_is_blank_string(SLICE("\" \\n\\t\"")));
    assert_false(jsontext_is_blank_string(SLICE("\"\\\\n\"")));
}

TEST(any_bytes_can_be_quoted)
{
    AUTO_BUFFER out = {0};
    jsontext_append_string(&out, SLICE("12345678\"\\\n\0\xc3\xa9\xff\xe2\x82"));
    assert_slice(buffer_slice(&out), "\"12345678\\\"\\\\\\n\\u0000\xc3\xa9\\ufffd\\ufffd\\ufffd\"");
}

TEST(sizes_and_times_read_as_people_write_them)
{
    static const char *const bad[] = {"",      "G",  "-1",  "1e3", "0x10",
                                      "1.2.3", "1X", "nan", "0.1", "99999999T"};
    struct error error;
    uint64_t value;
    assert_int_equal(units_parse_size("1.5GiB", &value, &error), 0);
    assert_int_equal(value, 1536 * MIB);
    assert_int_equal(units_parse_size("512 m", &value, &error), 0);
    assert_string_equal(units_size(value).text, "512 MiB");
    assert_int_equal(units_parse_time("500ms", &value, &error), 0);
    assert_int_equal(value, 500 * MSEC);
    assert_int_equal(units_parse_time("90", &value, &error), 0);
    assert_string_equal(units_time(value).text, "1.5 min");
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_true(units_parse_size(bad[i], &value, &error) < 0);
}

TEST(paths_are_compared_and_tidied_by_component)
{
    assert_true(path_within("/a/b", "/a"));
    assert_true(path_within("/a", "/"));
    assert_false(path_within("/ab", "/a"));
    AUTO_FREE char *tidy = path_normal("/a//b/./../c/");
    AUTO_FREE char *root = path_normal("/a/../..");
    assert_string_equal(tidy, "/a/c");
    assert_string_equal(root, "/");
}

TEST(json_text_is_taken_apart_and_decoded)
{
    AUTO_BUFFER text = {0};
    struct slice inside = jsontext_inside(
        SLICE(" {\"a\" : [1, NaN], \"b\":\"\\\\n\\n\\u00e9\\ud83d\\ude00\\ud83d\"} "));
    struct slice key;
    struct slice value;
    assert_true(jsontext_take_member(&inside, &key, &value));
    struct slice items = jsontext_inside(value);
    assert_true(jsontext_take_item(&items, &value) && jsontext_count(value, 0) == 1);
    assert_true(jsontext_take_item(&items, &value) && jsontext_count(value, 7) == 7);
    assert_false(jsontext_take_item(&items, &value));
    assert_true(jsontext_take_member(&inside, &key, &value) && slice_equals(key, "\"b\""));
    jsontext_append_decoded(&text, value);
    assert_string_equal(buffer_string(&text), "\\n\n\u00e9\U0001f600\ufffd");
    assert_false(jsontext_take_member(&inside, &key, &value));
}

TEST(terminal_text_loses_its_colours_links_and_redrawn_lines)
{
    AUTO_BUFFER text = {0};
    terminal_append_plain(
        &text,
        SLICE("\033[0;31mred\033[0m\r\n\n1%\r50%\r\033[K100%\n\033]8;;x\033\\a\033(B\tb\033"));
    assert_string_equal(buffer_string(&text), "red\n\n100%\na\tb");
}

TEST(a_start_is_skipped_only_if_all_of_it_is_there)
{
    struct slice text = SLICE("abc");
    assert_false(slice_skip(&text, "abcd") || slice_skip(&text, "b"));
    assert_true(slice_skip(&text, "ab"));
    assert_slice(text, "c");
    assert_false(slice_starts_with((struct slice){0}, "a"));
}

TEST(a_head_of_text_ends_between_characters)
{
    assert_slice(utf8_head(SLICE("a\u20acb"), 3), "a");
    assert_slice(utf8_head(SLICE("a\u20acb"), 4), "a\u20ac");
    assert_slice(utf8_head(SLICE("a"), 4), "a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_text_is_taken_apart_and_decoded),
        cmocka_unit_test(terminal_text_loses_its_colours_links_and_redrawn_lines),
        cmocka_unit_test(a_buffer_keeps_its_bytes_in_order_as_it_moves_and_grows),
        cmocka_unit_test(a_start_is_skipped_only_if_all_of_it_is_there),
        cmocka_unit_test(a_head_of_text_ends_between_characters),
        cmocka_unit_test(a_frame_is_taken_only_when_whole),
        cmocka_unit_test(an_oversized_frame_or_cut_part_is_refused),
        cmocka_unit_test(utf8_refuses_overlong_forms_and_surrogates),
        cmocka_unit_test(the_scanner_follows_the_json_grammar),
        cmocka_unit_test(a_member_is_the_last_of_its_name_in_the_outermost_object),
        cmocka_unit_test(any_bytes_can_be_quoted),
        cmocka_unit_test(sizes_and_times_read_as_people_write_them),
        cmocka_unit_test(paths_are_compared_and_tidied_by_component),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
