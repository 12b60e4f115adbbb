/*
 * libzmq and libcrypto, loaded at their first use. With what they depend on they take several times
 * as long to load as the rest of the program, and `exec` and the launcher need neither.
 * Include this in place of their headers, and add a line for each further function.
 */
#pragma once

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <zmq.h>

#define LIBRARY_ZMQ "libzmq.so.5"
#define LIBRARY_CRYPTO "libcrypto.so.3"

/* Ends the program with a message if it is not there, as the dynamic linker would have. */
void *libraries_find(const char *library, const char *name);

#define LAZY(library, name)                                                                        \
    ({                                                                                             \
        static void *_Atomic found;                                                                \
        if (!found)                                                                                \
            found = libraries_find(LIBRARY_##library, #name);                                      \
        (__typeof__(name) *)(void *)found;                                                         \
    })

#define zmq_bind(...) LAZY(ZMQ, zmq_bind)(__VA_ARGS__)
#define zmq_close(...) LAZY(ZMQ, zmq_close)(__VA_ARGS__)
#define zmq_connect(...) LAZY(ZMQ, zmq_connect)(__VA_ARGS__)
#define zmq_ctx_new(...) LAZY(ZMQ, zmq_ctx_new)(__VA_ARGS__)
#define zmq_ctx_shutdown(...) LAZY(ZMQ, zmq_ctx_shutdown)(__VA_ARGS__)
#define zmq_ctx_term(...) LAZY(ZMQ, zmq_ctx_term)(__VA_ARGS__)
#define zmq_curve_keypair(...) LAZY(ZMQ, zmq_curve_keypair)(__VA_ARGS__)
#define zmq_curve_public(...) LAZY(ZMQ, zmq_curve_public)(__VA_ARGS__)
#define zmq_getsockopt(...) LAZY(ZMQ, zmq_getsockopt)(__VA_ARGS__)
#define zmq_has(...) LAZY(ZMQ, zmq_has)(__VA_ARGS__)
#define zmq_msg_close(...) LAZY(ZMQ, zmq_msg_close)(__VA_ARGS__)
#define zmq_msg_data(...) LAZY(ZMQ, zmq_msg_data)(__VA_ARGS__)
#define zmq_msg_init(...) LAZY(ZMQ, zmq_msg_init)(__VA_ARGS__)
#define zmq_msg_init_data(...) LAZY(ZMQ, zmq_msg_init_data)(__VA_ARGS__)
#define zmq_msg_more(...) LAZY(ZMQ, zmq_msg_more)(__VA_ARGS__)
#define zmq_msg_move(...) LAZY(ZMQ, zmq_msg_move)(__VA_ARGS__)
#define zmq_msg_recv(...) LAZY(ZMQ, zmq_msg_recv)(__VA_ARGS__)
#define zmq_msg_send(...) LAZY(ZMQ, zmq_msg_send)(__VA_ARGS__)
#define zmq_msg_size(...) LAZY(ZMQ, zmq_msg_size)(__VA_ARGS__)
#define zmq_proxy(...) LAZY(ZMQ, zmq_proxy)(__VA_ARGS__)
#define zmq_send(...) LAZY(ZMQ, zmq_send)(__VA_ARGS__)
#define zmq_setsockopt(...) LAZY(ZMQ, zmq_setsockopt)(__VA_ARGS__)
#define zmq_socket(...) LAZY(ZMQ, zmq_socket)(__VA_ARGS__)
#define zmq_socket_monitor(...) LAZY(ZMQ, zmq_socket_monitor)(__VA_ARGS__)

#define EVP_MAC_CTX_free(...) LAZY(CRYPTO, EVP_MAC_CTX_free)(__VA_ARGS__)
#define EVP_MAC_CTX_new(...) LAZY(CRYPTO, EVP_MAC_CTX_new)(__VA_ARGS__)
#define EVP_MAC_fetch(...) LAZY(CRYPTO, EVP_MAC_fetch)(__VA_ARGS__)
#define EVP_MAC_final(...) LAZY(CRYPTO, EVP_MAC_final)(__VA_ARGS__)
#define EVP_MAC_free(...) LAZY(CRYPTO, EVP_MAC_free)(__VA_ARGS__)
#define EVP_MAC_init(...) LAZY(CRYPTO, EVP_MAC_init)(__VA_ARGS__)
#define EVP_MAC_update(...) LAZY(CRYPTO, EVP_MAC_update)(__VA_ARGS__)
#define OSSL_PARAM_construct_utf8_string(...)                                                      \
    LAZY(CRYPTO, OSSL_PARAM_construct_utf8_string)(__VA_ARGS__)
#define CRYPTO_memcmp(...) LAZY(CRYPTO, CRYPTO_memcmp)(__VA_ARGS__)
