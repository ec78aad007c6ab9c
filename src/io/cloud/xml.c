/* Picks elements' text out of a document, with Expat. */
#include "io/cloud/cloud.h"
#include "util/error.h"

#include <expat.h>

typedef struct search {
    const char *root, *name;
    shf_strings *out;
    shf_buf text;
    bool started, wrong_root;
} search;

static void on_start(void *user, const char *name, const char **attributes) {
    search *self = user;
    (void)attributes;
    self->wrong_root |= !self->started && strcmp(name, self->root) != 0;
    self->started = true;
    shf_buf_cut(&self->text, 0);
}

static void on_text(void *user, const char *text, int length) {
    shf_buf_add(&((search *)user)->text, text, (size_t)length);
}

static void on_end(void *user, const char *name) {
    search *self = user;
    if (strcmp(name, self->name) == 0 &&
        shf_strings_add(self->out, shf_buf_text(&self->text), self->text.size, NULL))
        self->text.failed = true;
}

shf_status shf_xml_collect(shf_strings *out, const shf_buf *document, const char *root,
                           const char *name, shf_error *err) {
    search self = {.root = root, .name = name, .out = out};
    XML_Parser parser = XML_ParserCreate(NULL);
    if (!parser)
        return shf_error_nomem(err);
    XML_SetUserData(parser, &self);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    /* A store that is slow to answer keeps the connection alive with spaces. */
    const char *text = shf_buf_text(document);
    size_t blank = strspn(text, " \r\n");
    bool ok = XML_Parse(parser, text + blank, (int)(document->size - blank), 1) == XML_STATUS_OK;
    shf_status status = shf_buf_check(&self.text, err);
    if (!status && (!ok || self.wrong_root))
        status =
            shf_fail(err, SHF_ERR_IO,
                     "the server's answer is not a %s; check the endpoint, or try again", root);
    XML_ParserFree(parser);
    shf_buf_free(&self.text);
    return status;
}

shf_status shf_xml_first(shf_buf *out, const shf_buf *document, const char *root, const char *name,
                         shf_error *err) {
    SHF_AUTO_STRINGS all = {0};
    shf_status status = shf_xml_collect(&all, document, root, name, err);
    shf_buf_set(out, all.count ? all.items[0] : "");
    return status ? status : shf_buf_check(out, err);
}
