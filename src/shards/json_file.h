/* JSON files that may be a manifest or a spec. */
#pragma once

#include "io/stream.h"

/* Whether a URL is named like a manifest. A spec in JSON is too. */
bool shf_names_json(const char *url);

/* Reads such a file, inflated and in UTF-8. */
shf_status shf_json_fetch(shf_buf *out, shf_context *context, const char *url, shf_error *err);
shf_status shf_json_fetch_with(shf_buf *out, shf_io *io, const char *url, shf_error *err);

bool shf_json_is_manifest(const shf_buf *text);

/* Fails if the text is empty or an array, and so neither a manifest nor a spec. */
shf_status shf_json_check_form(const shf_buf *text, const char *url, shf_error *err);
