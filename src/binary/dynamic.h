/* The exported symbols of an image that has no section headers: one that `sstrip` has been over, or
 * that was copied from a process's memory. They are found as the dynamic loader finds them. */
#pragma once

#include "binary/image.h"

/* Gives an image that is being made the .dynsym and .dynstr sections that it once had. */
void add_dynamic_sections(struct image *image);

/* For a copy of a loaded image's dynamic segment. glibc's loader adds the image's bias to the
 * addresses there, and this takes it off again. */
void restore_link_addresses(void *dynamic_segment, size_t size, uint64_t bias);
