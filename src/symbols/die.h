/* Reads the attributes of a DWARF debugging information entry (DIE). libdw's own functions follow a
 * reference into DWARF 5's supplementary file (`dwz -5`) as if it led into the main one.
 * `file` is the module's own DWARF, in which these load whatever they lead to. */
#pragma once

#include "symbols/dwarf_file.h"

/* The DIE that an attribute refers to. False if there is no such attribute. */
bool die_reference(const struct dwarf_file *file, Dwarf_Die *die, unsigned name, Dwarf_Die *target);

/* The DIE at the end of a chain of abstract origins and specifications. */
Dwarf_Die die_declaration(const struct dwarf_file *file, Dwarf_Die die);

/* An attribute of the DIE, or else of the first in that chain to have it; NULL if none has. */
Dwarf_Attribute *die_inherited(const struct dwarf_file *file, const Dwarf_Die *die, unsigned name,
                               Dwarf_Attribute *result);
const char *die_inherited_text(const struct dwarf_file *file, const Dwarf_Die *die, unsigned name);

/* NULL for NULL, or for an attribute that is no text. */
const char *attribute_text(const struct dwarf_file *file, Dwarf_Attribute *attribute);
/* Zero for NULL, or for an attribute that is no number. */
uint64_t attribute_number(Dwarf_Attribute *attribute);
