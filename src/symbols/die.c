#include "symbols/die.h"

#include <dwarf.h>

/* A longer chain of references is a loop. */
#define MAX_REFERENCES 16

bool die_reference(const struct dwarf_file *file, Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute reference;

    if (!dwarf_attr(die, name, &reference))
        return false;
    /* The older form has the same bytes and meaning, and libdw follows it rightly. */
    if (reference.form == DW_FORM_ref_sup4 || reference.form == DW_FORM_ref_sup8)
        reference.form = DW_FORM_GNU_ref_alt;
    if (!dwarf_formref_die(&reference, target))
        return false;
    if (target->cu != die->cu)
        sparse_dwarf_load_unit(&file->sparse, target);
    return true;
}

static bool step_toward_declaration(const struct dwarf_file *file, Dwarf_Die *die)
{
    Dwarf_Die target;

    if (!die_reference(file, die, DW_AT_abstract_origin, &target) &&
        !die_reference(file, die, DW_AT_specification, &target))
        return false;
    *die = target;
    return true;
}

Dwarf_Die die_declaration(const struct dwarf_file *file, Dwarf_Die die)
{
    for (int hops = 0; hops < MAX_REFERENCES && step_toward_declaration(file, &die); hops++)
        continue;
    return die;
}

Dwarf_Attribute *die_inherited(const struct dwarf_file *file, const Dwarf_Die *die, unsigned name,
                               Dwarf_Attribute *result)
{
    Dwarf_Die holder = *die;

    for (int hops = 0; !dwarf_attr(&holder, name, result); hops++) {
        if (hops == MAX_REFERENCES || !step_toward_declaration(file, &holder))
            return NULL;
    }
    return result;
}

const char *die_inherited_text(const struct dwarf_file *file, const Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return attribute_text(file, die_inherited(file, die, name, &attribute));
}

const char *attribute_text(const struct dwarf_file *file, Dwarf_Attribute *attribute)
{
    return sparse_section_load_text(file->sparse.strings, dwarf_formstring(attribute));
}

uint64_t attribute_number(Dwarf_Attribute *attribute)
{
    Dwarf_Word value = 0;

    return dwarf_formudata(attribute, &value) == 0 ? value : 0;
}
