/* Replaces environment variables and ~ in patterns. */
#pragma once

#include "util/buf.h"

/* For a URL pattern: ${NAME} is WDS_NAME, or else NAME. Values are scanned again, ten deep. */
shf_status shf_variables_in_pattern(shf_buf *out, const char *text, shf_error *err);

/* For a string in a spec: $NAME and ${NAME} are NAME, or else WDS_NAME, and $$ is a dollar sign.
 * $SPEC_DIR is `spec_dir`, which is NULL for a spec that has no folder. */
shf_status shf_variables_in_spec(shf_buf *out, const char *text, const char *spec_dir,
                                 shf_error *err);

/* Adds a pattern with a leading ~ or ~user replaced. As in a shell, an unknown user stays. */
void shf_expand_home(shf_buf *out, const char *text);
