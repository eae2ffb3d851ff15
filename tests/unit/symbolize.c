/* symbolize FILE: reads hexadecimal link addresses, and prints for each a line of its frames,
 * innermost first, as NAME<tab>FILE<tab>LINE<tab>... For comparing with other symbolizers. */
#include "symbols/symbolizer.h"

#include <stdio.h>

int main(int count, char **arguments)
{
    AUTO_IMAGE struct image *image = count == 2 ? image_open(arguments[1]) : NULL;
    AUTO_VECTOR source_frames frames = {0};
    struct search search = {0};
    char line[64];

    if (!image)
        return 2;
    struct symbolizer *symbolizer = symbolizer_create(&search, image, NULL, arguments[1]);
    while (fgets(line, sizeof line, stdin)) {
        frames.count = 0;
        symbolize(symbolizer, strtoull(line, NULL, 16), &frames);
        vector_each (frame, &frames)
            printf("%s\t%s\t%u\t", frame->function->name, frame->file, frame->line);
        putchar('\n');
    }
    symbolizer_destroy(symbolizer);
    return 0;
}
