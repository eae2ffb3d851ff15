#include "own_code.h"

#include "target/procfs.h"

void own_code_init(struct own_code *code, pid_t pid)
{
    AUTO_VECTOR char_vector maps = {0};
    struct maps_line line;

    *code = (struct own_code){0};
    procfs_read(pid, "maps", &maps);
    for (char *rest = maps.items; procfs_next_mapping(&rest, &line);) {
        if (!line.is_executable)
            continue;
        struct image *image = strcmp(line.path, "[vdso]") ? image_open(line.path) : image_of_vdso();
        uint64_t link_start;
        if (!image ||
            !image_link_address(image, line.file_offset, line.end - line.start, &link_start)) {
            image_destroy(image);
            continue;
        }
        uint32_t owner = vector_push(&code->modules, {image, unwind_module_create(image)});
        vector_push(&code->map, {.start = line.start,
                                 .end = line.end,
                                 .bias = line.start - link_start,
                                 .module = vector_last(&code->modules)->unwind,
                                 .owner = owner});
    }
}

void own_code_deinit(struct own_code *code)
{
    vector_each (module, &code->modules) {
        unwind_module_destroy(module->unwind);
        image_destroy(module->image);
    }
    vector_deinit(&code->modules);
    vector_deinit(&code->map);
}
