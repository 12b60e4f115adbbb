/* The input is in turn a request to the proxy, a server's response, a host and a DNS query. */
#include "sandbox/network/allowlist.h"
#include "sandbox/network/dns.h"
#include "sandbox/network/http.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>
#include <strings.h>

#define CLOSE "Connection: close\r\n"

static bool same(struct slice left, struct slice right)
{
    return left.size == right.size && (!left.size || !memcmp(left.data, right.data, left.size));
}

/* A refusal prints it and advises it as a flag, which must then allow that host and no other. */
static void check_endpoint(const struct endpoint *endpoint)
{
    AUTO_FREE char *text = endpoint_text(endpoint);
    require(*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.:[]")]);
    struct endpoint again;
    require(endpoint_parse(&again, slice_of(text)));
    require(!strcmp(again.host, endpoint->host) && again.port == endpoint->port);

    struct error error;
    AUTO_STRLIST entries = {0};
    strlist_add(&entries, text);
    require(allowlist_check_entry(text, &error) == 0 && allowlist_has(&entries, endpoint));
    AUTO_FREE char *beneath = alloc_format("a.%s", text);
    require(!endpoint_parse(&again, slice_of(beneath)) || !allowlist_has(&entries, &again));
}

/* However a server splits lines, it finds one head, and in it only the host that was checked. */
static void check_forwarded(struct slice head, const struct endpoint *checked)
{
    size_t hosts = 0;
    struct slice line;
    require(!memchr(head.data, '\0', head.size));
    for (bool first = true; slice_take_line(&head, &line); first = false) {
        require(line.size && memchr(line.data, '\r', line.size) == line.data + line.size - 1);
        require((--line.size == 0) == (head.size == 0));
        struct slice name;
        struct endpoint named;
        if (first) {
            require(slice_take_until(&line, ' ', &name) && slice_equals(slice_head(line, 1), "/"));
        } else if (slice_take_until(&line, ':', &name)) {
            require(!memchr(name.data, ' ', name.size) && !memchr(name.data, '\t', name.size));
            if (name.size != strlen("host") || strncasecmp(name.data, "host", name.size) != 0)
                continue;
            hosts++;
            require(slice_take(&line, 1, &name) && endpoint_parse(&named, line));
            require(!strcmp(named.host, checked->host));
            require((named.port ? named.port : 80) == checked->port);
        }
    }
    require(hosts == 1);
}

static void check_request(struct slice input)
{
    AUTO_BUFFER forward = {0};
    struct http_request request;
    struct error error;
    struct slice rest = input;
    int taken = http_take_request(&rest, &request, &forward, &error);
    if (taken <= 0) {
        require(rest.size == input.size && !buffer_size(&forward));
        require(taken ? !strpbrk(error.text, "\r\n") : input.size < HTTP_MAX_HEAD);
        return;
    }
    size_t size = input.size - rest.size;
    require(size <= HTTP_MAX_HEAD && rest.data == input.data + size && request.endpoint.port);
    check_endpoint(&request.endpoint);
    if (request.tunnel)
        require(!buffer_size(&forward));
    else
        check_forwarded(buffer_slice(&forward), &request.endpoint);
    /* It may arrive in pieces. */
    const size_t cuts[] = {size / 3, size / 2, size - 1};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        rest = slice_head(input, cuts[i]);
        require(http_take_request(&rest, &request, &forward, &error) == 0);
    }
}

/* No byte is lost or changed, and at most the one header is added. */
static void check_response(struct slice input)
{
    AUTO_BUFFER forward = {0};
    AUTO_BUFFER expected = {0};
    struct slice rest = input;
    bool done = http_take_response(&rest, &forward);
    require(done || rest.size < HTTP_MAX_HEAD);
    buffer_append(&expected, slice_head(input, input.size - rest.size));
    bool may_be_whole = input.size >= HTTP_MAX_HEAD || slice_contains(rest, " 101");
    if (done && (!may_be_whole || buffer_size(&forward) > buffer_size(&expected)))
        buffer_append(&expected, SLICE(CLOSE));
    require(same(buffer_slice(&forward), buffer_slice(&expected)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    struct endpoint endpoint;
    check_request(input);
    check_response(input);
    if (endpoint_parse(&endpoint, input))
        check_endpoint(&endpoint);
    if (dns_parse(input, &endpoint)) {
        check_endpoint(&endpoint);
        require(!endpoint.port); /* which is how a notice tells a lookup from a request */
    }
    return 0;
}
