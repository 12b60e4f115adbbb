#include "kernel/transport/wire.h"
#include "kernel/worker/decode.h"
#include "sandbox/init/record.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

TEST(signatures_are_those_of_rfc_4231)
{
    struct error error;
    struct signer *signer = signer_new("Jefe", "sha256", &error);
    struct slice parts[] = {SLICE("what do ya "), SLICE("want "), SLICE(""), SLICE("for nothing?")};
    for (int round = 0; round < 2; round++)
        assert_string_equal(signer_sign(signer, parts).hex,
                            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    signer_free(signer);
}

static uint32_t processes[RECORD_KIND_END];

static void on_process(void *context, enum record_kind kind, uint32_t pid)
{
    ((uint32_t *)context)[kind] = pid;
}

static const struct record_listener LISTENER = {on_process, processes};

static int verify_numbered(struct signer *signer, uint32_t number)
{
    struct error error;
    struct slice parts[] = {
        {(const char *)&number, sizeof number}, SLICE(""), SLICE(""), SLICE("")};
    struct signature signature = signer_sign(signer, parts);
    return signer_verify(signer, parts, slice_of(signature.hex), &error);
}

TEST(a_replay_is_noticed_across_the_whole_memory)
{
    struct error error;
    struct signer *signer = signer_new("key", "sha256", &error);
    for (uint32_t number = 0; number < SIGNER_MEMORY + 10; number++)
        assert_int_equal(verify_numbered(signer, number), 0);
    assert_true(verify_numbered(signer, 10) < 0);
    assert_true(verify_numbered(signer, SIGNER_MEMORY + 9) < 0);
    signer_free(signer);
}

TEST(a_message_is_split_into_routes_parts_and_buffers)
{
    struct error error;
    struct signer *signer = signer_new("", "", &error);
    struct slice frames[] = {SLICE("a"),
                             SLICE("b"),
                             SLICE(WIRE_DELIMITER),
                             SLICE(""),
                             SLICE("{\"msg_type\":\"t\"}"),
                             SLICE("{}"),
                             SLICE("{}"),
                             SLICE("{\"c\":1}"),
                             SLICE("buffer")};
    struct wire wire;
    assert_int_equal(wire_parse(&wire, frames, COUNT_OF(frames), signer, &error), 0);
    assert_int_equal(wire.route_count, 2);
    assert_int_equal(wire.part_count, 5);
    assert_string_equal(wire.type, "t");
    assert_slice(wire.parts[WIRE_CONTENT], "{\"c\":1}");
    signer_free(signer);
}

TEST(each_frame_is_allowed_only_in_its_state)
{
    struct worker_message message;
    struct error error;
    struct frame ready = {FRAME_READY, 0, SLICE("{}")};
    struct frame awaiting = {FRAME_AWAITING, 1, SLICE("")};
    struct frame downward = {FRAME_REQUEST, 1, SLICE("")};
    assert_int_equal(decode_frame(&ready, DECODE_WHILE_STARTING, &message, &error), 0);
    assert_int_equal(decode_frame(&ready, DECODE_WHILE_READY, &message, &error), -EPROTO);
    assert_int_equal(decode_frame(&awaiting, DECODE_WHILE_READY, &message, &error), 0);
    assert_int_equal(decode_frame(&awaiting, DECODE_WHILE_STARTING, &message, &error), -EPROTO);
    assert_int_equal(decode_frame(&downward, DECODE_WHILE_READY, &message, &error), -EPROTO);
}

static void add_record(struct buffer *in, enum record_kind kind, uint32_t sender, const char *text)
{
    const uint32_t header[] = {RECORD_MAGIC, kind, FRAME_STDOUT, 0, sender};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        buffer_append_u32(in, header[i]);
    frame_append_part(in, slice_of(text));
}

TEST(interleaved_runs_are_joined_and_abandoned_ones_dropped)
{
    static struct record_runs runs;
    AUTO_BUFFER in = {0};
    AUTO_BUFFER out = {0};
    add_record(&in, RECORD_FIRST, 1, "a");
    add_record(&in, RECORD_FIRST, 2, "x");
    add_record(&in, RECORD_FIRST, 3, "torn");
    add_record(&in, RECORD_WHOLE, 0, "whole");
    add_record(&in, RECORD_MIDDLE, 1, "b");
    add_record(&in, RECORD_DRAIN, 0, "");
    add_record(&in, RECORD_FORK, 7, "");
    add_record(&in, RECORD_ABANDON, 3, "");
    add_record(&in, RECORD_LAST, 2, "y");
    add_record(&in, RECORD_LAST, 1, "c");
    assert_int_equal(record_join(&runs, &LISTENER, &in, &out), 1);
    assert_int_equal(runs.count, 0);
    assert_int_equal(processes[RECORD_FORK], 7);
    static const char *const expected[] = {"whole", "xy", "abc"};
    struct slice frames = buffer_slice(&out);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        struct frame frame;
        assert_int_equal(frame_take(&frames, &frame), 1);
        assert_slice(frame.payload, expected[i]);
    }
    assert_int_equal(frames.size, 0);
}

TEST(runs_of_killed_senders_are_bounded)
{
    static struct record_runs runs;
    AUTO_BUFFER in = {0};
    AUTO_BUFFER out = {0};
    for (uint32_t sender = 0; sender < 2 * RECORD_MAX_RUNS; sender++)
        add_record(&in, RECORD_FIRST, sender, "a");
    add_record(&in, RECORD_LAST, 0, "the rest of a run that made room");
    assert_int_equal(record_join(&runs, &LISTENER, &in, &out), 0);
    assert_int_equal(runs.count, RECORD_MAX_RUNS);
    assert_int_equal(buffer_size(&out), 0);
    record_runs_free(&runs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signatures_are_those_of_rfc_4231),
        cmocka_unit_test(a_replay_is_noticed_across_the_whole_memory),
        cmocka_unit_test(a_message_is_split_into_routes_parts_and_buffers),
        cmocka_unit_test(each_frame_is_allowed_only_in_its_state),
        cmocka_unit_test(interleaved_runs_are_joined_and_abandoned_ones_dropped),
        cmocka_unit_test(runs_of_killed_senders_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
