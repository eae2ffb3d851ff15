// Short runs through many kinds of code, for the oracle that steps through them.
#include "common.h"

#include <csignal>
#include <gmp.h>
#include <map>
#include <openssl/bn.h>
#include <openssl/evp.h>
#include <sstream>

static volatile long sink;

KEPT long many_arguments(long a, long b, long c, long d, long e, long f, long g, long h)
{
    return a + b * c - d + e * f - g + h;
}

KEPT long aligned_beside_array(size_t size)
{
    alignas(64) char aligned[64];
    char array[size];

    __asm__ volatile("" : : "r"(aligned), "r"(array) : "memory");
    return many_arguments(1, 2, 3, 4, 5, 6, 7, static_cast<long>(size)) + 1;
}

KEPT long with_array(size_t size)
{
    char array[size];

    __asm__ volatile("" : : "r"(array) : "memory");
    return aligned_beside_array(size) + 1;
}

KEPT long fibonacci(long n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KEPT long dispatch(int which)
{
    switch (which) {
    case 0:
        return fibonacci(6);
    case 1:
        return with_array(40) * 3;
    case 2:
        return many_arguments(8, 7, 6, 5, 4, 3, 2, sink) - 1;
    case 3:
        return sink + 7;
    case 4:
        return with_array(5000);
    case 5:
        CHECK(sink != -1);
        return 2;
    default:
        return 0;
    }
}

KEPT void on_signal(int number)
{
    sink = fibonacci(number % 4);
}

static int compare(const void *a, const void *b)
{
    return *static_cast<const int *>(a) - *static_cast<const int *>(b);
}

static void begin_stepping()
{
    signal(SIGUSR2, SIG_IGN);
    raise(SIGUSR2);
}

SCENARIO(own_code)
{
    int numbers[] = {5, 3, 9, 1};

    signal(SIGUSR1, on_signal);
    qsort(numbers, 1, sizeof *numbers, compare);
    begin_stepping();
    for (int which = 0; which < 7; which++)
        sink = dispatch(which);
    qsort(numbers, 4, sizeof *numbers, compare);
    raise(SIGUSR1);
    _exit(0);
}

SCENARIO(standard_libraries)
{
    std::map<std::string, double> table;
    std::ostringstream text;

    for (int i = 0; i < 4; i++)
        table[std::to_string(i * 7919)] =
            strtod("2.5e3", nullptr) * milliseconds_on(CLOCK_MONOTONIC);
    for (const auto &entry : table)
        text << entry.first << ' ' << entry.second;
    sink = static_cast<long>(text.str().size());
}

#ifdef WITH_LIBRARIES
SCENARIO(gmp)
{
    mpz_t a;
    mpz_t b;

    mpz_inits(a, b, nullptr);
    begin_stepping();
    for (unsigned long power = 20; power < 2000; power = power * 3 / 2) {
        mpz_ui_pow_ui(a, 3, power);
        mpz_mul(b, a, a);
        mpz_addmul_ui(b, a, 12345);
        mpz_tdiv_q(b, b, a);
        mpz_mul(b, b, a);
    }
    mpz_ui_pow_ui(b, 7, 60);
    mpz_powm_ui(a, a, 65537, b);
    mpz_gcd(a, a, b);
    _exit(0);
}

static void hash_and_encrypt(EVP_MD_CTX *digest, EVP_CIPHER_CTX *cipher)
{
    static unsigned char data[1024];
    int size = 0;

    CHECK(EVP_DigestUpdate(digest, data, sizeof data) &&
          EVP_EncryptUpdate(cipher, data, &size, data, sizeof data));
}

SCENARIO(crypto)
{
    const unsigned char key[64] = {1};
    EVP_MD_CTX *digests[] = {EVP_MD_CTX_new(), EVP_MD_CTX_new()};
    EVP_CIPHER_CTX *ciphers[] = {EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_new()};
    BN_CTX *context = BN_CTX_new();
    BIGNUM *numbers[] = {BN_new(), BN_new(), BN_new()};

    CHECK(EVP_DigestInit(digests[0], EVP_sha512()) && EVP_DigestInit(digests[1], EVP_sha1()));
    CHECK(EVP_EncryptInit(ciphers[0], EVP_aes_256_gcm(), key, key) &&
          EVP_EncryptInit(ciphers[1], EVP_chacha20(), key, key));
    CHECK(BN_set_word(numbers[0], 12345) && BN_set_word(numbers[1], 17) &&
          BN_set_bit(numbers[2], 1023) && BN_set_bit(numbers[2], 0));
    begin_stepping();
    hash_and_encrypt(digests[0], ciphers[0]);
    hash_and_encrypt(digests[1], ciphers[1]);
    CHECK(BN_mod_exp_mont(numbers[0], numbers[0], numbers[1], numbers[2], context, nullptr));
    _exit(0);
}

MAIN(ENTRY(own_code), ENTRY(standard_libraries), ENTRY(gmp), ENTRY(crypto))
#else
MAIN(ENTRY(own_code), ENTRY(standard_libraries))
#endif
