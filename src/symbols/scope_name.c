#include "symbols/scope_name.h"

#include "base/order.h"
#include "base/text.h"
#include "symbols/die.h"

#include <dwarf.h>

_Static_assert(offsetof(Dwarf_Die, addr) == 0, "DIEs are searched by their address");

static const Dwarf_Die *child_holding(struct scope_namer *namer, Dwarf_Die *parent,
                                      const Dwarf_Die *sought)
{
    uint32_t next = namer->children.count + 1;
    uint32_t index = map_get_or_put(&namer->by_parent, (uintptr_t)parent->addr, next);

    if (index == next) {
        die_vector children = {0};
        Dwarf_Die child;
        for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child))
            vector_push(&children, child);
        vector_push(&namer->children, children);
    }
    return vector_floor(&namer->children.items[index - 1], (uintptr_t)sought->addr);
}

static const char *scope_label(const struct dwarf_file *file, Dwarf_Die *scope, const char *member)
{
    const char *name = die_inherited_text(file, scope, DW_AT_name);

    switch (dwarf_tag(scope)) {
    case DW_TAG_namespace:
        return name ? name : "(anonymous namespace)";
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        if (name)
            return name;
        return starts_with(member, "operator()") ? "{lambda}" : "{unnamed type}";
    case DW_TAG_module:
    case DW_TAG_subprogram:
        return name;
    default:
        return NULL;
    }
}

void qualify_name(struct scope_namer *namer, Dwarf_Die *function, const char *name,
                  char_vector *result)
{
    Dwarf_Die declaration = die_declaration(namer->file, *function);
    Dwarf_Die scope;

    result->count = 0;
    if (dwarf_diecu(&declaration, &scope, NULL, NULL)) {
        const Dwarf_Die *inner;
        while ((inner = child_holding(namer, &scope, &declaration)) &&
               inner->addr != declaration.addr) {
            scope = *inner;
            const char *label = scope_label(namer->file, &scope, name);
            if (label) {
                text_append(result, label);
                text_append(result, "::");
            }
        }
    }
    text_append(result, name);
}

void scope_namer_deinit(struct scope_namer *namer)
{
    vector_each (children, &namer->children)
        vector_deinit(children);
    vector_deinit(&namer->children);
    map_deinit(&namer->by_parent);
}
