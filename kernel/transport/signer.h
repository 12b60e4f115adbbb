/* HMAC signatures of messages, and the memory that tells a replayed message from a new one. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* A signature covers header, parent header, metadata and content. */
#define SIGNED_PARTS 4
/* At least this many of the latest signatures are remembered, as jupyter_client does. */
#define SIGNER_MEMORY 65536

struct signer;

struct signature {
    char hex[129];
};

/* With an empty key nothing is signed or checked. `digest` is a name like "sha256". */
struct signer *signer_new(const char *key, const char *digest, struct error *error);
void signer_free(struct signer *signer);
struct signature signer_sign(struct signer *signer, const struct slice parts[SIGNED_PARTS]);
/* Accepts a right signature once. */
int signer_verify(struct signer *signer, const struct slice parts[SIGNED_PARTS],
                  struct slice signature, struct error *error);
