/* The heads that pass the proxy: a request's is checked and written anew for the server. */
#pragma once

#include "common/error.h"
#include "sandbox/network/endpoint.h"

#define HTTP_MAX_HEAD (64 * KIB)

struct http_request {
    struct endpoint endpoint; /* with its port */
    bool tunnel;
};

/*
 * Moves a head off `bytes`. Returns 1, 0 if it is not yet whole, or a negative errno. Unless it
 * asks for a tunnel, the head for the server is appended to `forward`. That one names the host that
 * was checked and asks the server to close, since the next request may be for another.
 */
int http_take_request(struct slice *bytes, struct http_request *request, struct buffer *forward,
                      struct error *error);
/*
 * Moves the start of a response from `bytes` to `forward`, and adds that the connection will close.
 * Returns false while it needs more. After that, what is left passes as it is.
 */
bool http_take_response(struct slice *bytes, struct buffer *forward);
