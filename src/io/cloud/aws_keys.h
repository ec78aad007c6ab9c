/* Temporary AWS keys. They are kept for the context, and fetched again when stale or on `renew`. */
#ifndef SHF_IO_CLOUD_AWS_KEYS_H
#define SHF_IO_CLOUD_AWS_KEYS_H

#include "io/http/http_client.h"

shf_status shf_aws_process_keys(shf_credentials *out, shf_io *io, const char *command, bool renew,
                                shf_error *err);

/* The container's role if it has one, or else the instance's. */
shf_status shf_aws_role_keys(shf_credentials *out, shf_io *io, bool renew, shf_error *err);

#endif
