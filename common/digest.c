#include "common/digest.h"

/* From libmd: libcrypto would take longer to load than the rest of `exec` does. */
#include <sha1.h>
#include <sha2.h>

struct digest digest_of(struct slice bytes)
{
    struct digest digest;
    SHA2_CTX state;
    SHA256Init(&state);
    SHA256Update(&state, (const uint8_t *)bytes.data, bytes.size);
    SHA256Final(digest.bytes, &state);
    return digest;
}

struct digest digest_sha1_of(struct slice bytes)
{
    struct digest digest = {0};
    SHA1_CTX state;
    SHA1Init(&state);
    SHA1Update(&state, (const uint8_t *)bytes.data, bytes.size);
    SHA1Final(digest.bytes, &state);
    return digest;
}

void digest_append(struct buffer *out, struct slice bytes, size_t size)
{
    struct digest digest = digest_of(bytes);
    for (size_t i = 0; i < size; i++)
        buffer_printf(out, "%02x", digest.bytes[i]);
}
