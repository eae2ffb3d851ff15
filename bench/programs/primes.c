/* Work for GMP, whose assembly has no unwind tables: finds large primes. */
#include <gmp.h>

int main(void)
{
    mpz_t number;

    mpz_init(number);
    for (unsigned long bits = 256; bits <= 4096; bits += 256) {
        mpz_ui_pow_ui(number, 2, bits);
        mpz_nextprime(number, number);
    }
    mpz_fac_ui(number, 2000000);
    mpz_clear(number);
    return 0;
}
