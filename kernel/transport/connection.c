#include "kernel/transport/connection.h"

#include "common/os/path.h"
#include "common/utf8.h"

#include <jansson.h>

#define MAX_FILE_SIZE (1 * MIB)
#define CURVE_KEY_SIZE 40

const char *const CHANNEL_NAMES[CHANNEL_COUNT] = {"shell", "control", "stdin", "iopub", "hb"};

/* Leaves `*value` as it is where the field is absent or null. */
static int get_string(const json_t *fields, const char *name, const char **value,
                      struct error *error)
{
    const json_t *field = json_object_get(fields, name);
    if (json_is_string(field))
        *value = json_string_value(field);
    else if (field && !json_is_null(field))
        return error_set(error, "\"%s\" is not a string", name);
    return 0;
}

static int read_endpoints(struct connection *self, const json_t *fields, struct error *error)
{
    const char *transport = "tcp";
    const char *ip = "127.0.0.1";
    if (get_string(fields, "transport", &transport, error) < 0 ||
        get_string(fields, "ip", &ip, error) < 0)
        return -EINVAL;
    bool tcp = !strcmp(transport, "tcp");
    if (!tcp && strcmp(transport, "ipc") != 0)
        return error_set(error, "\"transport\" is '%s', not tcp or ipc", transport);
    if (tcp && !strcmp(ip, "localhost"))
        ip = "127.0.0.1"; /* libzmq binds to addresses and interfaces, not names */
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        AUTO_FREE char *name = alloc_format("%s_port", CHANNEL_NAMES[i]);
        json_int_t port = json_integer_value(json_object_get(fields, name));
        self->ports[i] = (unsigned)port;
        if (port < 1 || port > UINT16_MAX)
            return error_set(error, "\"%s\" is missing, or not a number from 1 to 65535", name);
        self->endpoints[i] = alloc_format("%s://%s%c%lld", transport, ip, tcp ? ':' : '-', port);
    }
    return 0;
}

static int read_signing(struct connection *self, const json_t *fields, struct error *error)
{
    static const char prefix[] = "hmac-";
    const char *key = NULL;
    const char *scheme = "hmac-sha256";
    if (get_string(fields, "key", &key, error) < 0 ||
        get_string(fields, "signature_scheme", &scheme, error) < 0)
        return -EINVAL;
    if (!key)
        return error_set(error, "\"key\" is missing (an empty one turns signing off)");
    if (*key && strncmp(scheme, prefix, strlen(prefix)) != 0)
        return error_set(error, "\"signature_scheme\" is '%s', not one like hmac-sha256", scheme);
    self->key = alloc_string(key);
    self->digest = alloc_string(*key ? scheme + strlen(prefix) : "");
    return 0;
}

static int read_curve(struct connection *self, const json_t *fields, struct error *error)
{
    const char *public = NULL;
    const char *secret = NULL;
    if (get_string(fields, "curve_publickey", &public, error) < 0 ||
        get_string(fields, "curve_secretkey", &secret, error) < 0)
        return -EINVAL;
    if (!public && !secret)
        return 0;
    if (!secret || strlen(secret) != CURVE_KEY_SIZE)
        return error_set(error, "\"curve_secretkey\" is missing, or not 40 characters of Z85");
    self->curve_secret = alloc_string(secret);
    return 0;
}

static int parse(struct connection *self, struct slice text, struct error *error)
{
    slice_skip(&text, UTF8_BYTE_ORDER_MARK);
    json_error_t syntax;
    json_auto_t *fields = json_loadb(text.data, text.size, JSON_DECODE_ANY, &syntax);
    /* jansson's own message quotes the text around the fault, which could be the key. */
    if (!fields)
        return error_set(error, "it is not valid JSON (line %d, column %d)", syntax.line,
                         syntax.column);
    if (!json_is_object(fields))
        return error_set(error, "it is not a JSON object");
    if (read_endpoints(self, fields, error) < 0 || read_signing(self, fields, error) < 0)
        return -EINVAL;
    return read_curve(self, fields, error);
}

int connection_read(struct connection *self, const char *path, struct error *error)
{
    *self = (struct connection){0};
    AUTO_BUFFER text = {0};
    if (path_read(path, MAX_FILE_SIZE, &text, error) < 0)
        return error_wrap(error, "connection file");
    if (parse(self, buffer_slice(&text), error) < 0)
        return error_wrap(error, "connection file %s", path);
    return 0;
}

void connection_free(struct connection *self)
{
    for (size_t i = 0; i < CHANNEL_COUNT; i++)
        free(self->endpoints[i]);
    free(self->key);
    free(self->digest);
    free(self->curve_secret);
}
