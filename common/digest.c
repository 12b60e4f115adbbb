#include "common/digest.h"

/* The newer interface takes milliseconds to set up, and cannot be linked without all of OpenSSL. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

struct digest digest_of(struct slice bytes)
{
    struct digest digest;
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, bytes.data, bytes.size);
    SHA256_Final(digest.bytes, &state);
    return digest;
}

struct digest digest_sha1_of(struct slice bytes)
{
    struct digest digest = {0};
    SHA_CTX state;
    SHA1_Init(&state);
    SHA1_Update(&state, bytes.data, bytes.size);
    SHA1_Final(digest.bytes, &state);
    return digest;
}

void digest_append(struct buffer *out, struct slice bytes, size_t size)
{
    struct digest digest = digest_of(bytes);
    for (size_t i = 0; i < size; i++)
        buffer_printf(out, "%02x", digest.bytes[i]);
}
