#include "session/sharing.h"

#include "base/file.h"
#include "profile/privacy.h"
#include "session/destination.h"

struct export
{
    const struct format *format;
    struct export_request request;
};

static bool export_to_stream(FILE *stream, void *context, struct error *error)
{
    struct export *export = context;

    export->request.stream = stream;
    return export->format->export(&export->request, error);
}

bool write_export(struct share_request *request, const struct format *format, struct error *error)
{
    CLEANUP(input_deinit) struct input input;
    struct output_rules rules = {.format = format, .inputs = &request->input.paths};
    struct export export = {.format = format,
                            .request = {.selection = &input.selection,
                                        .tasks = request->tasks,
                                        .search = &request->input.search,
                                        .inputs = &request->input.paths,
                                        .folder = request->output ? request->output : "."}};

    request->input.needs_only_stacks = format->needs_only_stacks && !request->tasks;
    request->input.filter.with_interpreter |= format->needs_instructions;
    request->input.filter.with_loops |= format->needs_loops;
    if (!input_open(&input, &request->input, error))
        return false;
    if (!request->with_arguments)
        profile_forget_arguments(&input.profile);
    if (format->is_several_files)
        return make_folders(export.request.folder, 0777, error) &&
               format->export(&export.request, error);
    return write_destination(request->output, &rules, export_to_stream, &export, error);
}
