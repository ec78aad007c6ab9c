/* Reads the simple XML that object stores answer with. */
#ifndef SHF_IO_CLOUD_XML_H
#define SHF_IO_CLOUD_XML_H

#include "util/buf.h"

/* Adds the text of each element called `name`, in order. The root must be called `root`. */
shf_status shf_xml_collect(shf_strings *out, const shf_buf *document, const char *root,
                           const char *name, shf_error *err);

/* Sets `*out` to the first such text, or to nothing. */
shf_status shf_xml_first(shf_buf *out, const shf_buf *document, const char *root, const char *name,
                         shf_error *err);

#endif
