#include "formats/page.h"

#include "base/text.h"
#include "base/varint.h"

#include <libdeflate.h>
#include <resolv.h>
#include <viewer.h>

#define LARGE_PAYLOAD (4 * MIB)
#define MOST_LISTED_BYTES (192 * KIB)

static void page_init(struct page *page, struct page_request *request)
{
    *page = (struct page){.request = request,
                          .side_count = request->side_count,
                          .facts = json_pack("{s:o, s:o, s:[{s:s, s:s, s:{}}]}", "heading",
                                             json_text(request->heading), "warnings",
                                             json_text(request->warnings), "sources", "path", "",
                                             "problem", "", "lines")};
    interner_init(&page->source_versions);
    for (size_t which = 0; which < page->side_count; which++) {
        struct page_side *side = &page->sides[which];
        side->selection = &request->sides[which].selection;
        tree_init(&side->tree, side->selection, BY_FUNCTION);
        listings_init(&side->listings, side->selection->profile, request->search,
                      MOST_LISTED_BYTES);
    }
}

static void page_deinit(struct page *page)
{
    for (struct page_side *side = page->sides; side < page->sides + page->side_count; side++) {
        tree_deinit(&side->tree);
        free(side->function_ids);
        free(side->metric_ids);
        free(side->step_ids);
        map_deinit(&side->source_ids);
        listings_deinit(&side->listings);
    }
    interner_deinit(&page->source_versions);
    json_decref(page->facts);
    vector_deinit(&page->numbers);
}

static byte_vector make_payload(struct page_request *request)
{
    CLEANUP(page_deinit) struct page page;
    byte_vector payload = {0};

    page_init(&page, request);
    page_put_metrics(&page);
    page_put_functions(&page);
    page_put_sources(&page);
    page_put_listings(&page);
    page_put_costs(&page);
    AUTO_FREE char *text = json_dumps(page.facts, JSON_COMPACT);
    append_varint(&payload, strlen(text));
    vector_append(&payload, (const uint8_t *)text, strlen(text));
    vector_append(&payload, page.numbers.items, page.numbers.count);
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
