/* The head of a request to the proxy: checked, and written anew for the server. */
#pragma once

#include "sandbox/network/allowlist.h"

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
