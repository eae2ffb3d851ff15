#include "formats/page.h"

#include "analysis/activity.h"
#include "analysis/scope_label.h"
#include "base/text.h"
#include "base/varint.h"

#include <float.h>
#include <libdeflate.h>
#include <math.h>
#include <resolv.h>
#include <viewer.h>

#define LARGE_PAYLOAD (4 * MIB)

/* What decides a function's colour. */
static const char *kind_of(const struct profile *profile, const struct function *function)
{
    if (profile->modules.items[function->module].kind == MODULE_KERNEL ||
        function_is_marker(function, MARKER_KERNEL))
        return "kernel";
    enum activity activity = activity_in(profile, function, ACTIVITY_WORK);
    if (activity != ACTIVITY_WORK && activity != ACTIVITY_OPENMP_RUNTIME)
        return "waiting";
    switch (function->kind) {
    case FUNCTION_LOOP:
        return "loop";
    case FUNCTION_OFF_CPU:
        return "waiting";
    case FUNCTION_MARKER:
        return "uncertain";
    default:
        return "code";
    }
}

static json_t *functions_json(const struct tree *tree)
{
    const struct profile *profile = tree->selection->profile;
    json_t *functions = json_array();

    vector_each (scope, &tree->scopes) {
        const struct function *function = &profile->functions.items[scope->function];
        AUTO_FREE char *name = scope->function ? scope_name(tree, scope, true) : copy_text("all");
        AUTO_FREE char *label = scope->function ? scope_name(tree, scope, false) : copy_text("all");
        json_array_append_new(functions,
                              json_pack("{s:o, s:o, s:o, s:i, s:i, s:s}", "name", json_text(name),
                                        "label", json_text(label), "module",
                                        json_text(module_label(profile, function->module)), "file",
                                        (int)function->file, "line", (int)function->line, "kind",
                                        kind_of(profile, function)));
    }
    return functions;
}

static json_t *metrics_json(const struct profile *profile)
{
    static const char *const unit_kinds[] = {[UNIT_OTHER] = "other",
                                             [UNIT_TIME] = "time",
                                             [UNIT_BYTES] = "bytes",
                                             [UNIT_COUNT] = "count"};
    json_t *metrics = json_array();

    vector_each (metric, &profile->metrics)
        json_array_append_new(metrics,
                              json_pack("{s:o, s:o, s:s}", "name",
                                        json_text(profile_text(profile, metric->name)), "unit",
                                        json_text(profile_text(profile, metric->unit)), "unitKind",
                                        unit_kinds[metric->unit_kind]));
    return metrics;
}

static json_t *derived_json(const derived_list *list)
{
    json_t *columns = json_array();

    vector_each (derived, list) {
        json_t *steps = json_array();
        vector_each (step, &derived->steps)
            json_array_append_new(
                steps,
                json_pack("[s#, f]", &step->operation, 1,
                          step->operation == 'm' ? step->metric : fmin(step->constant, DBL_MAX)));
        json_array_append_new(
            columns, json_pack("{s:o, s:o}", "name", json_text(derived->name), "steps", steps));
    }
    return columns;
}

static byte_vector make_payload(struct page_request *request)
{
    CLEANUP(tree_deinit) struct tree tree;
    AUTO_VECTOR byte_vector numbers = {0};
    byte_vector payload = {0};

    tree_init(&tree, request->selection, BY_FUNCTION);
    json_t *facts =
        json_pack("{s:o, s:o, s:i, s:o, s:o, s:o}", "heading", json_text(request->heading),
                  "metrics", metrics_json(request->selection->profile), "metric",
                  (int)request->selection->metric, "functions", functions_json(&tree), "sources",
                  page_sources(request, &tree), "listings", page_listings(request, &tree));
    json_object_set_new(facts, "derived", derived_json(request->derived));
    page_put_costs(request, &tree, facts, &numbers);
    AUTO_FREE char *text = json_dumps(facts, JSON_COMPACT);
    json_decref(facts);
    append_varint(&payload, strlen(text));
    vector_append(&payload, (const uint8_t *)text, strlen(text));
    vector_append(&payload, numbers.items, numbers.count);
    return payload;
}

static void put_base64(FILE *stream, const uint8_t *bytes, size_t size)
{
    char text[4096 + 1];
    const size_t piece = sizeof text / 4 * 3;

    for (size_t at = 0; at < size; at += piece) {
        b64_ntop(bytes + at, MIN(size - at, piece), text, sizeof text);
        fputs(text, stream);
    }
}

/* All that comes from the profile is inside the base64, so none of it is ever parsed as HTML. */
void write_page(FILE *stream, struct page_request *request)
{
    AUTO_VECTOR byte_vector payload = make_payload(request);
    struct libdeflate_compressor *compressor =
        libdeflate_alloc_compressor(payload.count > LARGE_PAYLOAD ? 2 : 7);
    size_t room = libdeflate_gzip_compress_bound(compressor, payload.count);
    AUTO_FREE uint8_t *packed = reallocate(NULL, room, 1);
    size_t size = libdeflate_gzip_compress(compressor, payload.items, payload.count, packed, room);

    libdeflate_free_compressor(compressor);
    fputs("<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n<meta "
          "http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; base-uri 'none'; form-action 'none'; script-src 'sha256-",
          stream);
    put_base64(stream, viewer_script_sha256, sizeof viewer_script_sha256);
    fputs("'; style-src 'sha256-", stream);
    put_base64(stream, viewer_style_sha256, sizeof viewer_style_sha256);
    fprintf(stream,
            "'\">\n<meta name=\"viewport\" content=\"width=device-width\">\n<title>Sonde</title>\n"
            "<style>%s</style>\n%s<script id=\"payload\" type=\"text/plain\">",
            viewer_style, viewer_body);
    put_base64(stream, packed, size);
    fprintf(stream, "</script>\n<script type=\"module\">%s</script>\n", viewer_script);
}
