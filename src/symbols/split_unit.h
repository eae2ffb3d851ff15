/* Split DWARF leaves only a skeleton of each unit in the module. The unit's functions are in a .dwo
 * file that the skeleton names, or in the .dwp package that those files were gathered into. */
#pragma once

#include "symbols/dwarf_file.h"

/* All zeroes is no package. */
struct dwarf_package {
    struct dwarf_file file;
    struct bytes index; /* .debug_cu_index, which says where each unit's part of a section is */
    byte_vector inflated_index;
};

/* The image must outlive the package. */
void dwarf_package_init(struct dwarf_package *package, const struct image *image);
void dwarf_package_deinit(struct dwarf_package *package);

/* Finds the root DIE of a skeleton's unit. `module` holds the skeleton. If the unit is in the
 * package it is opened as `opened`, which the caller deinitializes in any case. libdw does not
 * connect such a unit with its skeleton, so its range lists lack the skeleton's base address. */
bool split_unit_find(const struct dwarf_file *module, const struct dwarf_package *package,
                     Dwarf_Die *skeleton, struct dwarf_file *opened, Dwarf_Die *root);
