#include "sandbox/network/http.h"

#include "common/units.h"

#include <ctype.h>
#include <strings.h>

#define SCHEME "http://"
#define UPGRADE "upgrade:"
#define HTTP_PORT 80

static const char *const DROPPED_HEADERS[] = {
    "host", "connection", "keep-alive", "proxy-connection", "proxy-authorization",
};

static bool equals_any_case(struct slice text, const char *word)
{
    return text.size == strlen(word) && !strncasecmp(text.data, word, text.size);
}

static bool is_token(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((unsigned char)text.data[i]) &&
            (!text.data[i] || !strchr("!#$%&'*+-.^_`|~", text.data[i])))
            return false;
    return text.size > 0;
}

static bool has_controls(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)text.data[i] < ' ' && text.data[i] != '\t')
            return true;
    return false;
}

/* Only a line that has its end. */
static bool take_line(struct slice *bytes, struct slice *line)
{
    if (!bytes->size || !memchr(bytes->data, '\n', bytes->size) || !slice_take_line(bytes, line))
        return false;
    if (line->size && line->data[line->size - 1] == '\r')
        line->size--;
    return true;
}

static bool parse_url(struct slice url, struct endpoint *endpoint, struct slice *path)
{
    struct slice part;
    if (!slice_take(&url, strlen(SCHEME), &part) || !equals_any_case(part, SCHEME))
        return false;
    size_t size = 0;
    while (size < url.size && url.data[size] != '/' && url.data[size] != '?')
        size++;
    slice_take(&url, size, &part);
    *path = url;
    return endpoint_parse(endpoint, part);
}

static int parse_start(struct slice line, struct http_request *request, struct buffer *forward,
                       struct error *error)
{
    struct slice method;
    struct slice target;
    struct slice path;
    if (has_controls(line) || memchr(line.data, '\t', line.size) ||
        !slice_take_until(&line, ' ', &method) || !is_token(method) ||
        !slice_take_until(&line, ' ', &target) ||
        (!slice_equals(line, "HTTP/1.1") && !slice_equals(line, "HTTP/1.0")))
        return error_set(error, "this is no HTTP/1 request");
    request->tunnel = slice_equals(method, "CONNECT");
    if (request->tunnel)
        return endpoint_parse(&request->endpoint, target) && request->endpoint.port
                   ? 0
                   : error_set(error, "CONNECT needs HOST:PORT");
    if (!parse_url(target, &request->endpoint, &path))
        return error_set(error, "the proxy takes an http:// address, or CONNECT");
    AUTO_FREE char *host = endpoint_text(&request->endpoint);
    buffer_printf(forward, "%.*s %s%.*s %.*s\r\nHost: %s\r\n", SLICE_ARGS(method),
                  slice_equals(slice_head(path, 1), "/") ? "" : "/", SLICE_ARGS(path),
                  SLICE_ARGS(line), host);
    if (!request->endpoint.port)
        request->endpoint.port = HTTP_PORT;
    return 0;
}

static int pass_header(struct slice line, struct buffer *forward, struct error *error)
{
    struct slice value = line;
    struct slice name;
    if (has_controls(line) || !slice_take_until(&value, ':', &name) || name.size == line.size ||
        !is_token(name))
        return error_set(error, "a header is malformed");
    for (size_t i = 0; i < COUNT_OF(DROPPED_HEADERS); i++)
        if (equals_any_case(name, DROPPED_HEADERS[i]))
            return 0;
    buffer_printf(forward, "%.*s\r\n", SLICE_ARGS(line));
    return 0;
}

int http_take_request(struct slice *bytes, struct http_request *request, struct buffer *forward,
                      struct error *error)
{
    AUTO_BUFFER head = {0};
    const struct slice window = slice_head(*bytes, HTTP_MAX_HEAD);
    struct slice rest = window;
    struct slice line;
    bool upgrades = false;
    bool begun = take_line(&rest, &line);
    if (begun && parse_start(line, request, &head, error) < 0)
        return -EBADMSG;
    while (begun && take_line(&rest, &line)) {
        if (line.size && pass_header(line, &head, error) < 0)
            return -EBADMSG;
        upgrades |= equals_any_case(slice_head(line, strlen(UPGRADE)), UPGRADE);
        if (line.size)
            continue;
        if (!request->tunnel)
            buffer_printf(forward, "%sConnection: %s\r\n\r\n", buffer_string(&head),
                          upgrades ? "Upgrade" : "close");
        slice_take(bytes, window.size - rest.size, &line);
        return 1;
    }
    if (bytes->size >= HTTP_MAX_HEAD)
        return error_set(error, "the headers are longer than %s", units_size(HTTP_MAX_HEAD).text);
    return 0;
}

static bool has_code(struct slice status, const char *start)
{
    struct slice version;
    return slice_take_until(&status, ' ', &version) && slice_starts_with(status, start);
}

bool http_take_response(struct slice *bytes, struct buffer *forward)
{
    for (;;) {
        const struct slice window = slice_head(*bytes, HTTP_MAX_HEAD);
        struct slice rest = window;
        struct slice line;
        bool whole = take_line(&rest, &line);
        if (whole && has_code(line, "101")) /* what follows is another protocol */
            return true;
        /* Like "100 Continue", which the real response follows. */
        bool interim = whole && has_code(line, "1");
        while (interim && whole && line.size)
            whole = take_line(&rest, &line);
        if (!whole)
            return bytes->size >= HTTP_MAX_HEAD;
        slice_take(bytes, window.size - rest.size, &line);
        buffer_append(forward, line);
        if (!interim) {
            buffer_append(forward, SLICE("Connection: close\r\n"));
            return true;
        }
    }
}
