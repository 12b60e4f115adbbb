/* What --active-output makes of a MIME bundle, by a table of types. */
#pragma once

#include "sandbox/policy/policy.h"

#define BUNDLES_ADVICE "--active-output allow shows it, with your rights in the page."

/* Whether an IOPub message of that type has one. */
bool bundles_come_with(const char *type);

/* These are for a policy that does not allow all. They take and append JSON objects. */

/* A display, a result or a page: an object with a bundle as its "data". */
void bundles_filter_output(const struct policy *policy, struct slice output, struct buffer *out);
/* A reply, with its own bundle and those of its payloads and expressions. */
void bundles_filter_reply(const struct policy *policy, struct slice reply, struct buffer *out);
/* Takes and appends a JSON string: HTML as it may stand in a page. */
void bundles_isolate_html(const struct policy *policy, struct slice html, struct buffer *out);
/* Each output of an array or an object. */
void bundles_filter_each(const struct policy *policy, struct slice outputs, struct buffer *out);
