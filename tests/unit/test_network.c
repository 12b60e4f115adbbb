#include "sandbox/network/allowlist.h"
#include "sandbox/network/dns.h"
#include "sandbox/network/http.h"
#include "tests/unit/unit.h"

#include <string.h>

static struct endpoint endpoint_of(const char *text)
{
    struct endpoint endpoint;
    assert_true(endpoint_parse(&endpoint, slice_of(text)));
    return endpoint;
}

TEST(a_host_has_one_spelling)
{
    static const char *const cases[][2] = {
        {"Example.ORG.:0443", "example.org:443"},
        {"[0:0:0:0:0:0:0:1]:65535", "[::1]:65535"},
        {"a_b-c", "a_b-c"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint endpoint = endpoint_of(cases[i][0]);
        AUTO_FREE char *text = endpoint_text(&endpoint);
        assert_string_equal(text, cases[i][1]);
    }
}

TEST(a_bad_entry_is_named)
{
    static const char *const entries[] = {
        "",       "*",       "*.",  "*a.org", "a.*.org", "*.0.1",        "*.[::1]", "a..org",
        ".a.org", "a b",     "a:",  "a:0",    "a:65536", "a:4294967376", "a:8x",    "::1",
        "[::1",   "[::1]80", "[a]", "u@a",    "a/b",     "http://a",     "a,b",
    };
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        struct error error;
        AUTO_FREE char *quoted = alloc_format("'%s'", entries[i]);
        if (allowlist_check_entry(entries[i], &error) == 0 || !strstr(error.text, quoted))
            fail_msg("%s", quoted);
    }
}

TEST(an_entry_matches_whole_labels_and_its_port)
{
    static const struct {
        const char *entry, *wanted;
        bool allowed;
    } cases[] = {
        {"a.org", "A.org.:1", true},          {"a.org", "b.a.org:80", false},
        {"a.org", "ba.org:80", false},        {"a.org", "a.org.b:80", false},
        {"a.org:443", "a.org:443", true},     {"a.org:443", "a.org:80", false},
        {"*.a.org", "c.b.a.org:80", true},    {"*.a.org", "a.org:80", false},
        {"*.a.org", "ba.org:80", false},      {"*.a.org:443", "b.a.org:80", false},
        {"1.2.3.4", "11.2.3.4:80", false},    {"[::1]", "[0::1]:80", true},
        {"localhost", "127.0.0.1:80", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_STRLIST entries = {0};
        struct endpoint wanted = endpoint_of(cases[i].wanted);
        assert_false(allowlist_has(&entries, &wanted));
        strlist_add(&entries, cases[i].entry);
        if (allowlist_has(&entries, &wanted) != cases[i].allowed)
            fail_msg("%s and %s", cases[i].entry, cases[i].wanted);
    }
}

static bool admits(const char *name, const char *address, const char *entry)
{
    AUTO_STRLIST entries = {0};
    strlist_add(&entries, name);
    if (entry)
        strlist_add(&entries, entry);
    struct endpoint wanted = endpoint_of(name);
    struct endpoint found = endpoint_of(address);
    return allowlist_admits(&entries, &wanted, &found);
}

TEST(a_name_leads_to_a_private_address_only_if_that_is_allowed_too)
{
    static const char *const public[] = {"9.255.255.255",     "100.128.0.0",     "172.15.255.255",
                                         "172.32.0.0",        "223.255.255.255", "[2001:db8::1]",
                                         "[64:ff9b::808:808]"};
    static const char *const others[] = {
        "0.0.0.0",         "10.0.0.1",       "100.127.255.255", "127.9.9.9",
        "169.254.0.1",     "172.31.255.255", "192.168.0.1",     "224.0.0.1",
        "255.255.255.255", "[::]",           "[::1]",           "[::ffff:10.0.0.1]",
        "[fd00::1]",       "[fe80::1]",      "[2002:a00:1::]",  "[64:ff9b::a00:1]",
    };
    for (size_t i = 0; i < COUNT_OF(public); i++)
        if (!admits("a.org", public[i], NULL))
            fail_msg("%s", public[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (admits("a.org", others[i], NULL) || !admits("a.org", others[i], others[i]))
            fail_msg("%s", others[i]);
    assert_false(admits("a.org", "10.0.0.1:22", "10.0.0.1:80"));
    assert_true(admits("localhost", "[::1]", NULL));
    assert_false(admits("localhost", "10.0.0.1", NULL));
}

TEST(a_request_is_rewritten_for_the_host_that_was_checked)
{
    struct slice bytes = SLICE("POST HTTP://A.org?q HTTP/1.1\nhost: b.org\r\nAccept: */*\r\n"
                               "Proxy-Authorization: x\r\nConnection: keep-alive\r\n\r\nbody");
    AUTO_BUFFER forward = {0};
    struct http_request request;
    struct error error;
    assert_int_equal(http_take_request(&bytes, &request, &forward, &error), 1);
    assert_slice(buffer_slice(&forward),
                 "POST /?q HTTP/1.1\r\nHost: a.org\r\nAccept: */*\r\nConnection: close\r\n\r\n");
    assert_slice(bytes, "body");
    assert_int_equal(request.endpoint.port, 80);
}

static int take(struct slice bytes)
{
    AUTO_BUFFER forward = {0};
    struct http_request request;
    struct error error;
    return http_take_request(&bytes, &request, &forward, &error);
}

TEST(a_malformed_or_endless_head_is_refused)
{
    static const char *const heads[] = {
        "GET / HTTP/1.1\r\n",
        "GET https://a/ HTTP/1.1\r\n",
        "GET http://a@b/ HTTP/1.1\r\n",
        "GET http://a/\tb HTTP/1.1\r\n",
        "GET http://a/ HTTP/2\r\n",
        "CONNECT a HTTP/1.1\r\n",
        "GET http://a/ HTTP/1.1\r\nHost : b\r\n",
        "GET http://a/ HTTP/1.1\r\nA: b\rHost: c\r\n",
        "GET http://a/ HTTP/1.1\r\n folded\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        if (take(slice_of(heads[i])) >= 0)
            fail_msg("%s", heads[i]);
    AUTO_BUFFER endless = {0};
    buffer_printf(&endless, "CONNECT a:1 HTTP/1.1\r\nA:%*s", (int)HTTP_MAX_HEAD, "");
    assert_int_equal(take(slice_head(buffer_slice(&endless), HTTP_MAX_HEAD - 1)), 0);
    assert_true(take(buffer_slice(&endless)) < 0);
}

TEST(only_the_final_response_is_marked_wherever_it_is_cut)
{
    const struct slice whole = SLICE("HTTP/1.1 100 Continue\r\nA: b\r\n\r\nHTTP/1.1 200 OK\r\n");
    for (size_t cut = 0; cut < whole.size; cut++) {
        AUTO_BUFFER forward = {0};
        struct slice bytes = slice_head(whole, cut);
        assert_false(http_take_response(&bytes, &forward));
        bytes.size += whole.size - cut;
        assert_true(http_take_response(&bytes, &forward));
        assert_slice(buffer_slice(&forward), "HTTP/1.1 100 Continue\r\nA: b\r\n\r\n"
                                             "HTTP/1.1 200 OK\r\nConnection: close\r\n");
    }
}

TEST(only_a_lookup_of_an_address_names_a_host)
{
#define QUERY(rest) SLICE("\0\0\1\0\0\1\0\0\0\0\0\0" rest)
    struct endpoint wanted;
    assert_true(dns_parse(QUERY("\1W\3org\0\0\34\0\1"), &wanted));
    assert_string_equal(wanted.host, "w.org");
    assert_false(dns_parse(QUERY("\1w\3org\0\0\14\0\1"), &wanted));
    assert_false(dns_parse(QUERY("\1w\11org\0\0\1"), &wanted));
    assert_false(dns_parse(QUERY("\2w\33\0\0\1\0\1"), &wanted));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_has_one_spelling),
        cmocka_unit_test(a_bad_entry_is_named),
        cmocka_unit_test(an_entry_matches_whole_labels_and_its_port),
        cmocka_unit_test(a_name_leads_to_a_private_address_only_if_that_is_allowed_too),
        cmocka_unit_test(a_request_is_rewritten_for_the_host_that_was_checked),
        cmocka_unit_test(a_malformed_or_endless_head_is_refused),
        cmocka_unit_test(only_the_final_response_is_marked_wherever_it_is_cut),
        cmocka_unit_test(only_a_lookup_of_an_address_names_a_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
