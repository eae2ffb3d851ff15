/* The library's own copies of the string functions that it uses. A sanitizer replaces libc's with
 * ones that object to our uninstrumented memory and to copies of a stack, and that fail in a thread
 * which the sanitizer has not set up yet. */
#include <stddef.h>
#include <stdint.h>

/* Keeps the compiler from turning a loop into a call of the function that it is in. */
#define AS_WRITTEN() __asm__ volatile("")

/* The areas may overlap if `to` is the lower. */
static void copy_forwards(void *to, const void *from, size_t size)
{
#if defined(__x86_64__)
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
#else
    size_t at = 0;

    for (; size - at >= sizeof(uint64_t); at += sizeof(uint64_t)) {
        *(uint64_t *)((char *)to + at) = *(const uint64_t *)((const char *)from + at);
        AS_WRITTEN();
    }
    for (; at < size; at++) {
        ((char *)to)[at] = ((const char *)from)[at];
        AS_WRITTEN();
    }
#endif
}

void *memcpy(void *to, const void *from, size_t size)
{
    copy_forwards(to, from, size);
    return to;
}

void *memmove(void *to, const void *from, size_t size)
{
    if (to < from)
        copy_forwards(to, from, size);
    while (to > from && size--) {
        ((char *)to)[size] = ((const char *)from)[size];
        AS_WRITTEN();
    }
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    char *next = to;

#if defined(__x86_64__)
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(byte) : "memory");
#else
    for (; size; size--) {
        *next++ = (char)byte;
        AS_WRITTEN();
    }
#endif
    return to;
}

char *strchr(const char *text, int wanted)
{
    for (; *text != (char)wanted; text++) {
        if (!*text)
            return NULL;
        AS_WRITTEN();
    }
    return (char *)text;
}

size_t strlen(const char *text)
{
    size_t length = 0;

    for (; text[length]; length++)
        AS_WRITTEN();
    return length;
}

size_t strcspn(const char *text, const char *stops)
{
    size_t length = 0;

    while (!strchr(stops, text[length]))
        length++;
    return length;
}

int strncmp(const char *first, const char *second, size_t most)
{
    for (size_t i = 0; i < most; i++) {
        if (first[i] != second[i] || !first[i])
            return (unsigned char)first[i] - (unsigned char)second[i];
    }
    return 0;
}

char *stpcpy(char *to, const char *from)
{
    for (; (*to = *from); to++, from++)
        AS_WRITTEN();
    return to;
}

/* The compiler turns some calls of the functions above into calls of these two. */

int strcmp(const char *first, const char *second)
{
    return strncmp(first, second, SIZE_MAX);
}

char *strcpy(char *to, const char *from)
{
    char *end = stpcpy(to, from);

    __asm__ volatile("" : : "r"(end));
    return to;
}
