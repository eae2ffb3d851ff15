/* What an image offers to others, by name. */
#pragma once

#include "binary/image.h"

/* False unless the dynamic symbol table defines the name. */
bool image_find_export(const struct image *image, const char *name, Elf64_Sym *symbol);
