/* Writes the viewer's page for a profile or a comparison, and opens it. */
#pragma once

#include "session/sharing.h"

struct view_request {
    struct share_request share;
    bool is_diff;    /* of the input's two paths */
    bool with_code;  /* source lines and instructions */
    bool opens_page; /* in a browser, if there is a desktop */
};

bool write_view(struct view_request *request, struct error *error);
