#include "kernel/transport/signer.h"

#include <jansson.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

/* Enough of a signature that two messages never share it. */
#define REMEMBERED_DIGITS 32

struct signer {
    char *key;
    EVP_MAC_CTX *mac;           /* NULL if the key is empty */
    json_t *seen, *seen_before; /* two generations of a set */
};

static bool begin_mac(struct signer *signer, const OSSL_PARAM *parameters)
{
    return EVP_MAC_init(signer->mac, (const unsigned char *)signer->key, strlen(signer->key),
                        parameters);
}

struct signer *signer_new(const char *key, const char *digest, struct error *error)
{
    struct signer *signer = alloc_zeroed(sizeof *signer);
    *signer = (struct signer){alloc_string(key), NULL, json_object(), json_object()};
    if (!*key)
        return signer;
    /* Python writes sha3_256 where OpenSSL writes sha3-256. */
    AUTO_FREE char *name = alloc_string(digest);
    for (char *mark; (mark = strchr(name, '_'));)
        *mark = '-';
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    signer->mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name, 0),
                               OSSL_PARAM_END};
    if (signer->mac && begin_mac(signer, parameters))
        return signer;
    error_set(error, "\"signature_scheme\" is hmac-%s, a digest that OpenSSL does not have",
              digest);
    signer_free(signer);
    return NULL;
}

void signer_free(struct signer *signer)
{
    if (!signer)
        return;
    EVP_MAC_CTX_free(signer->mac);
    json_decref(signer->seen);
    json_decref(signer->seen_before);
    free(signer->key);
    free(signer);
}

struct signature signer_sign(struct signer *signer, const struct slice parts[SIGNED_PARTS])
{
    static const char digits[] = "0123456789abcdef";
    struct signature signature = {""};
    if (!signer->mac)
        return signature;
    unsigned char digest[EVP_MAX_MD_SIZE];
    size_t size = 0;
    bool good = begin_mac(signer, NULL);
    for (size_t i = 0; good && i < SIGNED_PARTS; i++)
        good = EVP_MAC_update(signer->mac, (const unsigned char *)parts[i].data, parts[i].size);
    if (!good || !EVP_MAC_final(signer->mac, digest, &size, sizeof digest))
        return signature;
    for (size_t i = 0; i < size; i++) {
        signature.hex[2 * i] = digits[digest[i] >> 4];
        signature.hex[2 * i + 1] = digits[digest[i] & 15];
    }
    return signature;
}

static bool remember(struct signer *signer, struct slice mark)
{
    if (json_object_getn(signer->seen, mark.data, mark.size) ||
        json_object_getn(signer->seen_before, mark.data, mark.size))
        return false;
    if (json_object_size(signer->seen) == SIGNER_MEMORY) {
        json_decref(signer->seen_before);
        signer->seen_before = signer->seen;
        signer->seen = json_object();
    }
    json_object_setn_new_nocheck(signer->seen, mark.data, mark.size, json_true());
    return true;
}

int signer_verify(struct signer *signer, const struct slice parts[SIGNED_PARTS],
                  struct slice signature, struct error *error)
{
    if (!signer->mac)
        return 0;
    struct signature expected = signer_sign(signer, parts);
    if (!signature.size || signature.size != strlen(expected.hex) ||
        CRYPTO_memcmp(signature.data, expected.hex, signature.size) != 0)
        return error_set(error, "its signature is wrong; the client may have another key");
    if (!remember(signer, slice_head(signature, REMEMBERED_DIGITS)))
        return error_set(error, "it repeats an earlier message");
    return 0;
}
