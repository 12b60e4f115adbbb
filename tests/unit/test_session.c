/* The session's transitions, with no process, file or real time. */
#include "kernel/session/session.h"
#include "sandbox/backends/backends.h"
#include "tests/unit/fakes.h"
#include "tests/unit/unit.h"

#include <signal.h>

#define CHECKPOINT 7
#define TIME_LIMIT (60 * SECOND)

static struct {
    struct fake_clock time;
    struct sandbox sandbox;
    struct journal journal;
    struct policy policy;
    struct session *session;
    struct job job, beside;
    unsigned given_back;
    unsigned replies, prompts;
    const char *error; /* the name of the kernel's own, in the latest reply; or "" */
    bool is_finished;
} the;

static void on_slice(void *context, struct slice bytes)
{
    (void)context, (void)bytes;
}

static void on_text(void *context, uint32_t id, bool is_stderr, struct slice bytes)
{
    (void)context, (void)id, (void)is_stderr, (void)bytes;
}

static void on_news(void *context, uint32_t id, struct slice headline, struct slice lines)
{
    (void)context, (void)id, (void)headline, (void)lines;
}

static void on_prompt(void *context, struct slice content)
{
    (void)context, (void)content;
    the.prompts++;
}

static void on_done(void *context, struct job *job, const struct job_result *result)
{
    (void)context, (void)job;
    the.replies++;
    the.error = result->fault ? result->fault->name : "";
}

static void on_started(void *context, const struct execution *rerun)
{
    (void)context, (void)rerun;
}

static void on_life(void *context, bool is_up)
{
    (void)context, (void)is_up;
}

static void on_finished(void *context, const char *failure)
{
    (void)context, (void)failure;
    the.is_finished = true;
}

/* Events */

static void pass(usec_t time)
{
    fake_pass_time(&the.time, time);
}

static void worker_sends(enum frame_type type, uint32_t request, struct slice payload)
{
    the.sandbox.events->frame(the.sandbox.context, &(struct frame){type, request, payload});
    pass(0);
}

/* A DONE of the latest request or, with a `call` that is not 0, that. It reads or binds `x`. */
static void worker_answers(enum call_type call, const char *reply, enum effect_tag tag)
{
    AUTO_BUFFER payload = {0};
    AUTO_BUFFER effects = {0};
    AUTO_FREE char *summary = alloc_format(
        "{\"failed\":false,\"exit\":false,\"unsaved\":false,\"unhashed\":false,\"undisturbed\":0,"
        "\"background\":0,\"memory\":1,\"system_time\":0,\"count\":%u}",
        the.job.id + 1);
    if (call)
        buffer_append_u32(&payload, call);
    if (tag)
        effect_append(&effects, (struct effect){tag, 0, SLICE("x"), SLICE("print")});
    frame_append_part(&payload, slice_of(summary));
    frame_append_part(&payload, slice_of(reply));
    frame_append_part(&payload, buffer_slice(&effects));
    worker_sends(call ? FRAME_CALL : FRAME_DONE, the.sandbox.request, buffer_slice(&payload));
}

static void worker_calls(enum call_type call, const char *first, const char *second)
{
    AUTO_BUFFER payload = {0};
    buffer_append_u32(&payload, call);
    frame_append_part(&payload, slice_of(first));
    frame_append_part(&payload, slice_of(second));
    worker_sends(FRAME_CALL, 0, buffer_slice(&payload));
}

static void launcher_answers(enum sandbox_step step)
{
    struct sandbox *sandbox = &the.sandbox;
    assert_true(sandbox->step_count);
    assert_int_equal(sandbox->steps[0], step);
    memmove(sandbox->steps, sandbox->steps + 1, --sandbox->step_count * sizeof *sandbox->steps);
    sandbox->events->step_taken(sandbox->context, step);
    pass(0);
}

static void sandbox_ends(void)
{
    the.sandbox.is_up = false;
    the.sandbox.events->ended(the.sandbox.context,
                              &(struct sandbox_end){.status = &the.sandbox.status});
    pass(0);
}

static void worker_crashes(void)
{
    worker_sends(FRAME_EXITED, 0,
                 (struct slice){(const char *)&(uint32_t){SIGSEGV}, sizeof(uint32_t)});
    if (the.sandbox.is_told_to_end)
        sandbox_ends();
}

static void submit(void)
{
    the.job = (struct job){the.job.id + 1,        JOB_EXECUTE,
                           "execute_request",     .code = SLICE("\"x = 1\""),
                           .store_history = true, .allow_stdin = true};
    the.replies = 0;
    the.error = "";
    session_submit(the.session, &the.job);
    pass(0);
}

static void interrupt(void)
{
    session_interrupt(the.session);
    pass(0);
}

static void assert_state(enum session_state state)
{
    assert_int_equal(session_state(the.session), state);
}

static void assert_option(const char *name, const char *value)
{
    assert_slice(jsontext_member(buffer_slice(&the.sandbox.options), name), value);
}

static void on_beside(void *context, struct job *job)
{
    (void)context;
    the.given_back += !job->has_started;
}

/* Ways to each state */

static void open_session(void)
{
    static const struct session_events events = {
        on_slice, on_text,     NULL,    on_news,    on_prompt, on_done,  on_slice,
        NULL,     on_finished, on_life, on_started, on_slice,  on_beside};
    memset(&the, 0, sizeof the);
    the.time = (struct fake_clock){{fake_now, fake_start_timer, fake_stop_timer}, SECOND, NULL};
    the.journal.flush = fake_flush;
    the.error = "";
    history_init(&the.journal.history);
    policy_init(&the.policy, PROFILE_NOTEBOOK, BACKENDS, 0);
    the.policy.limits[LIMIT_TIMEOUT] = TIME_LIMIT;
    the.session = session_new(&the.time.clock, &FAKE_OPS, &the.sandbox, &the.journal, &the.policy,
                              &events, NULL);
    worker_sends(FRAME_READY, 0, SLICE("{}"));
}

static void close_session(void)
{
    session_free(the.session);
    assert_null(the.time.timers);
    history_free(&the.journal.history);
    policy_free(&the.policy);
}

static void start_cell(void)
{
    launcher_answers(STEP_REFRESH);
    worker_sends(FRAME_STARTED, the.job.id, SLICE("cell"));
}

static void run_cell(usec_t time)
{
    submit();
    start_cell();
    pass(time);
    worker_answers(0, "{}", EFFECT_BOUND);
    launcher_answers(STEP_FLUSH);
}

/* The job has called for `x`, and the pass that is to restore it has begun. */
static void begin_restoring(void)
{
    run_cell(0);
    assert_option("do", "\"fork\"");
    worker_answers(0, "{}", 0);
    submit();
    launcher_answers(STEP_REFRESH);
    worker_answers(CALL_RESTORE, "{}", EFFECT_READ);
}

static void reach(enum session_state state)
{
    open_session();
    if (state == SESSION_WAITING || state == SESSION_CANCELLED)
        begin_restoring();
    else if (state != SESSION_IDLE)
        submit();
    if (state == SESSION_CANCELLED)
        interrupt();
    if (state >= SESSION_RUNNING)
        start_cell();
    if (state == SESSION_AWAITING)
        worker_sends(FRAME_AWAITING, the.job.id, SLICE(""));
    if (state >= SESSION_FLUSHING) {
        pass(SECOND);
        worker_answers(0, "{}", EFFECT_BOUND);
    }
    if (state == SESSION_FORKING)
        launcher_answers(STEP_FLUSH);
    assert_state(state);
    assert_int_equal(the.replies, 0);
}

/* Does as a sound sandbox would with the requests of a restore pass. */
static void finish_pass(void)
{
    launcher_answers(STEP_RAISE_OVERLAY);
    while (!the.sandbox.step_count)
        worker_answers(0, "{}", 0);
    launcher_answers(STEP_LOWER_OVERLAY);
    assert_option("do", "\"close\"");
    worker_answers(0, "{}", 0);
}

/* The tests */

struct transition {
    enum session_state from, to;
    const char *error; /* NULL for no reply */
};

static void assert_transition(const struct transition *expected)
{
    assert_state(expected->to);
    assert_int_equal(the.replies, expected->error != NULL);
    assert_string_equal(the.error, expected->error ? expected->error : "");
}

TEST(a_cell_runs_only_on_fresh_files_and_is_answered_once_they_are_published)
{
    reach(SESSION_REFRESHING);
    assert_int_equal(the.sandbox.sent[FRAME_PROCEED], 0);
    start_cell();
    assert_int_equal(the.sandbox.sent[FRAME_PROCEED], 1);
    worker_answers(0, "{}", EFFECT_BOUND);
    assert_int_equal(the.journal.written, 1);
    assert_int_equal(the.replies, 0);
    launcher_answers(STEP_FLUSH);
    assert_transition(&(struct transition){.to = SESSION_IDLE, ""});
    close_session();
}

TEST(a_death_in_each_state)
{
    static const struct transition all[] = {
        {SESSION_IDLE, SESSION_IDLE, NULL},
        {SESSION_WAITING, SESSION_IDLE, "InterpreterCrashed"},
        {SESSION_CANCELLED, SESSION_IDLE, "KeyboardInterrupt"},
        {SESSION_REFRESHING, SESSION_WAITING, NULL},
        {SESSION_RUNNING, SESSION_IDLE, "InterpreterCrashed"},
        {SESSION_AWAITING, SESSION_IDLE, "InterpreterCrashed"},
        {SESSION_FLUSHING, SESSION_IDLE, ""},
        {SESSION_FORKING, SESSION_IDLE, ""},
    };
    void (*const deaths[])(void) = {worker_crashes, sandbox_ends};
    for (size_t i = 0; i < COUNT_OF(all) * COUNT_OF(deaths); i++) {
        reach(all[i / 2].from);
        deaths[i % 2]();
        assert_transition(&all[i / 2]);
        close_session();
    }
}

TEST(an_interrupt_in_each_state_reaches_only_code_that_runs)
{
    for (enum session_state from = SESSION_IDLE; from <= SESSION_FORKING; from++) {
        reach(from);
        interrupt();
        assert_transition(
            &(struct transition){from, from == SESSION_WAITING ? SESSION_CANCELLED : from, NULL});
        assert_int_equal(the.sandbox.sent[FRAME_INTERRUPT],
                         from == SESSION_RUNNING || from == SESSION_AWAITING);
        close_session();
    }
}

TEST(a_shutdown_in_each_state_answers_the_job_and_ends_the_sandbox)
{
    for (enum session_state from = SESSION_IDLE; from <= SESSION_FORKING; from++) {
        reach(from);
        session_finish(the.session);
        pass(3 * SECOND);
        assert_true(the.sandbox.is_told_to_end);
        assert_false(the.is_finished);
        sandbox_ends();
        assert_true(the.is_finished);
        assert_transition(&(struct transition){from, SESSION_IDLE,
                                               !from                     ? NULL
                                               : from < SESSION_FLUSHING ? "KernelShutDown"
                                                                         : ""});
        close_session();
    }
}

TEST(an_interrupt_before_the_cell_has_started_is_delivered_then)
{
    reach(SESSION_REFRESHING);
    interrupt();
    start_cell();
    assert_int_equal(the.sandbox.sent[FRAME_INTERRUPT], 1);
    close_session();
}

TEST(a_second_interrupt_stops_the_worker_but_a_double_click_does_not)
{
    reach(SESSION_RUNNING);
    interrupt();
    interrupt();
    assert_false(the.sandbox.is_told_to_end);
    pass(SECOND);
    interrupt();
    assert_true(the.sandbox.is_told_to_end);
    close_session();
}

TEST(the_time_limit_interrupts_then_stops_and_does_not_count_a_prompt)
{
    reach(SESSION_RUNNING);
    worker_calls(CALL_INPUT, "{}", "");
    pass(2 * TIME_LIMIT);
    assert_int_equal(the.prompts, 1);
    session_answer(the.session, SLICE("\"yes\""));
    assert_option("text", "\"yes\"");
    assert_int_equal(the.sandbox.sent[FRAME_INTERRUPT], 0);
    pass(TIME_LIMIT);
    assert_int_equal(the.sandbox.sent[FRAME_INTERRUPT], 1);
    pass(TIMEOUT_GRACE);
    assert_true(the.sandbox.is_told_to_end);
    sandbox_ends();
    assert_string_equal(the.error, "TimeLimitExceeded");
    close_session();
}

TEST(a_job_gets_a_second_worker_but_no_third)
{
    reach(SESSION_REFRESHING);
    worker_crashes();
    worker_sends(FRAME_READY, 0, SLICE("{}"));
    assert_state(SESSION_REFRESHING);
    worker_crashes();
    assert_transition(&(struct transition){.to = SESSION_IDLE, "InterpreterCrashed"});
    close_session();
}

TEST(a_call_to_restore_returns_after_the_pass)
{
    reach(SESSION_WAITING);
    assert_int_equal(the.sandbox.sent[FRAME_RETURN], 0);
    finish_pass();
    assert_state(SESSION_REFRESHING);
    assert_int_equal(the.sandbox.sent[FRAME_RETURN], 1);
    assert_int_equal(the.sandbox.request, the.job.id);
    close_session();
}

TEST(a_cancelled_job_is_answered_once_its_pass_is_wound_up)
{
    reach(SESSION_CANCELLED);
    finish_pass();
    assert_transition(&(struct transition){.to = SESSION_IDLE, "KeyboardInterrupt"});
    assert_int_equal(the.sandbox.sent[FRAME_RETURN], 0);
    close_session();
}

static void take_checkpoint(void)
{
    worker_sends(FRAME_FORKS, 0,
                 (struct slice){(const char *)&(uint32_t){CHECKPOINT}, sizeof(uint32_t)});
    worker_answers(0, "{\"checkpoint\":7}", 0);
}

TEST(after_an_undo_the_rest_of_the_cell_goes_to_the_restored_worker)
{
    reach(SESSION_FORKING);
    take_checkpoint();
    assert_transition(&(struct transition){.to = SESSION_IDLE, ""});
    run_cell(SECOND);
    worker_answers(0, "{}", 0);
    submit();
    start_cell();
    worker_answers(CALL_COMMAND, "{\"line\":1,\"words\":\"undo 2\"}", 0);
    launcher_answers(STEP_TAKE_BACK);
    assert_int_equal(the.sandbox.sent[FRAME_STOP], 1);
    worker_crashes();
    launcher_answers(STEP_HOLD);
    assert_int_equal(the.sandbox.sent[FRAME_WAKE], 1);
    worker_sends(FRAME_READY, 0, SLICE("{}"));
    while (the.sandbox.request != the.job.id || session_state(the.session) == SESSION_WAITING)
        worker_answers(0, "{}", 0);
    assert_int_equal(the.sandbox.sent[FRAME_RETURN], 0);
    assert_option("from_line", "1");
    assert_true(slice_contains(buffer_slice(&the.sandbox.options), "Undone."));
    close_session();
}

TEST(a_job_beside_that_has_not_started_is_given_back)
{
    reach(SESSION_RUNNING);
    assert_false(session_has_room_beside(the.session, PLACE_LOOP));
    assert_true(session_has_room_beside(the.session, PLACE_THREAD));
    the.beside = (struct job){99, JOB_OTHER, "comm_msg", .place = PLACE_THREAD};
    session_submit(the.session, &the.beside);
    assert_int_equal(the.sandbox.sent[FRAME_NUDGE], 1);
    the.sandbox.request = the.job.id;
    worker_answers(0, "{}", 0);
    launcher_answers(STEP_FLUSH);
    assert_int_equal(session_state(the.session), SESSION_IDLE);
    assert_int_equal(the.given_back, 1);
    assert_int_equal(the.replies, 1);
    close_session();
}

TEST(a_comm_message_beside_an_await_outlives_its_cell)
{
    reach(SESSION_AWAITING);
    assert_true(session_has_room_beside(the.session, PLACE_LOOP));
    the.beside = (struct job){99, JOB_OTHER, "comm_msg", .place = PLACE_LOOP};
    session_submit(the.session, &the.beside);
    worker_sends(FRAME_STARTED, the.beside.id, SLICE(""));
    the.sandbox.request = the.job.id;
    worker_answers(0, "{}", 0);
    launcher_answers(STEP_FLUSH);
    assert_transition(&(struct transition){.to = SESSION_RUNNING, ""});
    worker_crashes();
    assert_int_equal(the.replies, 2);
    close_session();
}

TEST(a_query_returns_a_typed_result)
{
    reach(SESSION_RUNNING);
    const char *const cases[][2] = {{"status", "text"}, {"graph", "svg"}, {"why", "error"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        worker_calls(CALL_QUERY, cases[i][0], "{}");
        assert_true(
            jsontext_is_string(jsontext_member(buffer_slice(&the.sandbox.options), cases[i][1])));
    }
    close_session();
}

TEST(a_call_out_of_turn_ends_the_sandbox)
{
    reach(SESSION_WAITING);
    the.sandbox.request = the.job.id; /* which is suspended already */
    worker_answers(CALL_RESTORE, "{}", 0);
    assert_true(the.sandbox.is_told_to_end);
    close_session();

    reach(SESSION_FORKING);
    worker_answers(CALL_COMMAND, "{}", 0); /* within the kernel's own request */
    assert_true(the.sandbox.is_told_to_end);
    close_session();

    reach(SESSION_RUNNING);
    worker_calls(CALL_TYPE_END, "", "");
    assert_true(the.sandbox.is_told_to_end);
    close_session();
}

TEST(a_worker_cannot_call_for_ever)
{
    reach(SESSION_REFRESHING);
    for (int calls = 0; !the.replies; calls++) {
        assert_true(calls < 10);
        launcher_answers(STEP_REFRESH);
        worker_answers(CALL_COMMAND, "{\"line\":1,\"words\":\"redo\"}", 0);
    }
    assert_string_equal(the.error, "InterpreterCrashed");
    close_session();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cell_runs_only_on_fresh_files_and_is_answered_once_they_are_published),
        cmocka_unit_test(a_death_in_each_state),
        cmocka_unit_test(an_interrupt_in_each_state_reaches_only_code_that_runs),
        cmocka_unit_test(a_shutdown_in_each_state_answers_the_job_and_ends_the_sandbox),
        cmocka_unit_test(an_interrupt_before_the_cell_has_started_is_delivered_then),
        cmocka_unit_test(a_second_interrupt_stops_the_worker_but_a_double_click_does_not),
        cmocka_unit_test(the_time_limit_interrupts_then_stops_and_does_not_count_a_prompt),
        cmocka_unit_test(a_job_gets_a_second_worker_but_no_third),
        cmocka_unit_test(a_call_to_restore_returns_after_the_pass),
        cmocka_unit_test(a_cancelled_job_is_answered_once_its_pass_is_wound_up),
        cmocka_unit_test(after_an_undo_the_rest_of_the_cell_goes_to_the_restored_worker),
        cmocka_unit_test(a_job_beside_that_has_not_started_is_given_back),
        cmocka_unit_test(a_comm_message_beside_an_await_outlives_its_cell),
        cmocka_unit_test(a_query_returns_a_typed_result),
        cmocka_unit_test(a_call_out_of_turn_ends_the_sandbox),
        cmocka_unit_test(a_worker_cannot_call_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
