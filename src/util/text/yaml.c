/* Puts limits and helpful messages around libyaml's document loader. */
#include "util/text/yaml.h"

#include "util/util.h"

#include <shardfeed/text.h>

enum { MAX_DEPTH = 64, MAX_ALIASES = 20000, MAX_NODES = 4000000, BYTES_PER_NODE = 32 };

#define QUOTE_ADVICE "put a pattern with braces or a star in quotes, as in \"{000..099}.tar\""

typedef struct source {
    const char *url, *text;
    size_t size;
} source;

/* Call yaml_parser_delete() even if this fails. */
static bool start_parser(yaml_parser_t *parser, const source *from) {
    if (!yaml_parser_initialize(parser))
        return false;
    yaml_parser_set_input_string(parser, (const unsigned char *)from->text, from->size);
    /* libyaml knows UTF-16 only by its byte-order mark. */
    if (from->size >= 2 && !from->text[0] != !from->text[1])
        yaml_parser_set_encoding(parser,
                                 from->text[0] ? YAML_UTF16LE_ENCODING : YAML_UTF16BE_ENCODING);
    return true;
}

/* Whether a line, counted from 0, has any of `set` in it. */
static bool line_has(const source *from, size_t line, const char *set) {
    for (size_t at = 0, now = 0; at < from->size && now <= line; at++) {
        if (now == line && from->text[at] && strchr(set, from->text[at]))
            return true;
        now += from->text[at] == '\n';
    }
    return false;
}

static shf_status syntax_error(const yaml_parser_t *parser, const source *from, shf_error *err) {
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return shf_error_nomem(err);
    yaml_mark_t mark = parser->problem_mark;
    shf_error_set(err, SHF_ERR_FORMAT, "this is not valid YAML: %s%s%s; ", parser->problem,
                  parser->context ? ", " : "", parser->context ? parser->context : "");
    if (parser->error == YAML_READER_ERROR) {
        mark = (yaml_mark_t){0};
        for (size_t at = 0; at < shf_min(parser->problem_offset, from->size); at++) {
            mark.line += from->text[at] == '\n';
            mark.column = from->text[at] == '\n' ? 0 : mark.column + 1;
        }
        shf_error_append(err, "save it as UTF-8 text");
    } else if (line_has(from, mark.line, "\t")) {
        shf_error_append(err, "indent with spaces, not tabs");
    } else if (memmem(from->text, from->size, "\xC2\xA0", 2)) {
        shf_error_append(err, "replace the file's no-break spaces with plain ones");
    } else if (line_has(from, mark.line, "`")) {
        shf_error_append(err, "remove the Markdown fence");
    } else if (strstr(parser->problem, "escape")) {
        shf_error_append(err, "put text with a backslash in single quotes");
    } else {
        shf_error_append(err, "check the indentation and the quotes%s",
                         line_has(from, mark.line, "{*") ? ", and " QUOTE_ADVICE : "");
    }
    shf_error_locate_line(err, from->url, mark.line + 1, mark.column + 1);
    return SHF_ERR_FORMAT;
}

typedef struct event_counts {
    size_t depth, aliases, documents;
} event_counts;

/* What is wrong with the text up to this event, or NULL. */
static const char *count_event(event_counts *seen, const yaml_event_t *event) {
    bool opens =
        event->type == YAML_SEQUENCE_START_EVENT || event->type == YAML_MAPPING_START_EVENT;
    bool is_value = opens || (event->type == YAML_SCALAR_EVENT && event->data.scalar.length);
    /* The anchor is the first member of each of these events. */
    if ((opens || event->type == YAML_SCALAR_EVENT || event->type == YAML_ALIAS_EVENT) &&
        event->data.alias.anchor)
        seen->aliases++;
    if (event->type == YAML_DOCUMENT_START_EVENT)
        seen->documents++;
    if (opens)
        seen->depth++;
    if (event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT)
        seen->depth--;
    if (seen->depth > MAX_DEPTH)
        return "it is nested too deeply; a few levels are all that it needs";
    if (seen->aliases > MAX_ALIASES)
        return "it has too many anchors and aliases; write the values out";
    return is_value && seen->documents > 1 ? "a second document starts here; keep one in a file"
                                           : NULL;
}

/* libyaml's time grows with the square of the depth and of the aliases, so check those first. */
static shf_status check_events(const source *from, shf_error *err) {
    SHF_CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    if (!start_parser(&parser, from))
        return shf_error_nomem(err);
    event_counts seen = {0};
    for (;;) {
        SHF_CLEANUP(yaml_event_delete) yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event))
            return syntax_error(&parser, from, err);
        const char *problem = count_event(&seen, &event);
        if (problem) {
            shf_error_set(err, SHF_ERR_FORMAT, "%s", problem);
            shf_error_locate_line(err, from->url, event.start_mark.line + 1,
                                  event.start_mark.column + 1);
            return SHF_ERR_FORMAT;
        }
        if (event.type == YAML_STREAM_END_EVENT)
            return SHF_OK;
    }
}

static yaml_node_t *node_at(shf_yaml *yaml, int index) {
    return yaml_document_get_node(&yaml->document, index);
}

/* Walks the document as if its aliases were written out. Returns false once a limit is passed. */
static bool expansion_fits(shf_yaml *yaml, yaml_node_t *node, size_t depth, uint64_t *size) {
    *size += 1 + (node->type == YAML_SCALAR_NODE ? node->data.scalar.length / BYTES_PER_NODE : 0);
    bool ok = depth <= MAX_DEPTH && *size <= MAX_NODES;
    for (size_t i = 0; ok && node->type == YAML_SEQUENCE_NODE && i < shf_yaml_count(node); i++)
        ok = expansion_fits(yaml, shf_yaml_item(yaml, node, i), depth + 1, size);
    if (node->type == YAML_MAPPING_NODE)
        for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             ok && pair < node->data.mapping.pairs.top; pair++)
            ok = expansion_fits(yaml, node_at(yaml, pair->key), depth + 1, size) &&
                 expansion_fits(yaml, node_at(yaml, pair->value), depth + 1, size);
    return ok;
}

shf_status shf_yaml_load(shf_yaml *yaml, const char *url, const char *text, size_t size,
                         shf_error *err) {
    source from = {url, text, size};
    *yaml = (shf_yaml){.url = url};
    SHF_TRY(check_events(&from, err));
    SHF_CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    if (!start_parser(&parser, &from))
        return shf_error_nomem(err);
    if (!yaml_parser_load(&parser, &yaml->document))
        return syntax_error(&parser, &from, err);
    uint64_t nodes = 0;
    if (shf_yaml_root(yaml) && !expansion_fits(yaml, shf_yaml_root(yaml), 0, &nodes))
        return shf_yaml_fail(yaml, shf_yaml_root(yaml), err,
                             "its aliases expand to over %d nodes, or refer to themselves; write "
                             "the values out",
                             MAX_NODES);
    return SHF_OK;
}

void shf_yaml_free(shf_yaml *yaml) {
    yaml_document_delete(&yaml->document); /* it is zeroed if loading failed */
}

static bool is_null(const yaml_node_t *node) {
    if (node->type != YAML_SCALAR_NODE || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return false;
    const char *text = (const char *)node->data.scalar.value;
    return !*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0 ||
           strcmp(text, "Null") == 0 || strcmp(text, "NULL") == 0;
}

yaml_node_t *shf_yaml_root(shf_yaml *yaml) {
    yaml_node_t *root = yaml_document_get_root_node(&yaml->document);
    return root && !is_null(root) ? root : NULL;
}

shf_status shf_yaml_locate_error(const shf_yaml *yaml, const yaml_node_t *node, shf_error *err) {
    if (err->status == SHF_ERR_USAGE)
        err->status = SHF_ERR_FORMAT;
    shf_error_locate_line(err, yaml->url, node ? node->start_mark.line + 1 : 1,
                          node ? node->start_mark.column + 1 : 1);
    return err->status;
}

size_t shf_yaml_count(const yaml_node_t *node) {
    if (!node || node->type != YAML_SEQUENCE_NODE)
        return node != NULL;
    return (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
}

yaml_node_t *shf_yaml_item(shf_yaml *yaml, yaml_node_t *node, size_t index) {
    return node->type == YAML_SEQUENCE_NODE ? node_at(yaml, node->data.sequence.items.start[index])
                                            : node;
}

shf_status shf_yaml_text(const char **out, const shf_yaml *yaml, const yaml_node_t *node,
                         const char *key, shf_error *err) {
    if (node->type == YAML_MAPPING_NODE)
        return shf_yaml_fail(
            yaml, node, err,
            "`%s` must be a single value, but YAML took this for a mapping; " QUOTE_ADVICE, key);
    if (node->type != YAML_SCALAR_NODE || is_null(node))
        return shf_yaml_fail(yaml, node, err, "`%s` must be a single value here, not %s", key,
                             is_null(node) ? "an empty one" : "a list");
    *out = (const char *)node->data.scalar.value;
    if (strlen(*out) != node->data.scalar.length)
        return shf_yaml_fail(yaml, node, err, "`%s` has a zero byte in it; remove it", key);
    return SHF_OK;
}

yaml_node_t *shf_yaml_get(shf_yaml *yaml, yaml_node_t *node, const char *key) {
    yaml_node_t *merged = NULL, *found = NULL;
    if (!node || node->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *name = node_at(yaml, pair->key);
        const char *text = name->type == YAML_SCALAR_NODE ? (char *)name->data.scalar.value : "";
        if (strcmp(text, key) == 0)
            found = node_at(yaml, pair->value);
        else if (strcmp(text, "<<") == 0)
            merged = node_at(yaml, pair->value);
    }
    for (size_t i = 0; !found && i < shf_yaml_count(merged); i++)
        found = shf_yaml_get(yaml, shf_yaml_item(yaml, merged, i), key);
    return found && !is_null(found) ? found : NULL;
}

static shf_status unknown_key(const shf_yaml *yaml, const yaml_node_t *node, const char *what,
                              const char *const *keys, size_t count, shf_error *err) {
    const char *name = (const char *)node->data.scalar.value;
    const char *nearest = shf_text_nearest(name, keys, count);
    shf_quote quote;
    shf_error_set(err, SHF_ERR_FORMAT, "unknown key `%s` in %s; ", shf_quoted(&quote, name), what);
    if (nearest)
        shf_error_append(err, "did you mean `%s`?", nearest);
    for (size_t i = 0; !nearest && i < count; i++)
        shf_error_append(err, "%s%s", i ? ", " : "the keys are: ", keys[i]);
    return shf_yaml_locate_error(yaml, node, err);
}

/* Fills in the values that are still NULL: a mapping's own keys win over those that it merges. */
static shf_status collect_values(shf_yaml *yaml, yaml_node_t *node, const char *what,
                                 const char *const *keys, yaml_node_t **values, size_t count,
                                 shf_error *err) {
    if (node->type != YAML_MAPPING_NODE)
        return shf_yaml_fail(yaml, node, err, "%s must be a mapping, with keys such as `%s:`", what,
                             keys[0]);
    yaml_node_t *merged = NULL;
    uint64_t seen = 0;
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        yaml_node_t *key = node_at(yaml, pair->key), *value = node_at(yaml, pair->value);
        if (key->type != YAML_SCALAR_NODE)
            return shf_yaml_fail(yaml, key, err, "a key must be a plain name; " QUOTE_ADVICE);
        const char *name = (const char *)key->data.scalar.value;
        size_t index = 0;
        while (index < count && strcmp(keys[index], name) != 0)
            index++;
        if (shf_starts_with(name, "x-") || name[0] == '$')
            continue;
        if (index == count && strcmp(name, "<<") != 0)
            return unknown_key(yaml, key, what, keys, count, err);
        if (seen >> index & 1)
            return shf_yaml_fail(yaml, key, err,
                                 "duplicate key `%s`; remove one, or start a new item with '- '",
                                 name);
        seen |= (uint64_t)1 << index;
        if (index == count)
            merged = value;
        else if (!values[index])
            values[index] = value;
    }
    for (size_t i = 0; i < shf_yaml_count(merged); i++) {
        yaml_node_t *mapping = shf_yaml_item(yaml, merged, i);
        SHF_TRY(collect_values(yaml, mapping, what, keys, values, count, err));
    }
    return SHF_OK;
}

shf_status shf_yaml_mapping(shf_yaml *yaml, yaml_node_t *node, const char *what,
                            const char *const *keys, yaml_node_t **values, size_t count,
                            shf_error *err) {
    memset((void *)values, 0, count * sizeof(yaml_node_t *));
    shf_status status = collect_values(yaml, node, what, keys, values, count, err);
    for (size_t i = 0; i < count; i++)
        if (values[i] && is_null(values[i]) && values[i]->data.scalar.length)
            values[i] = NULL;
    return status;
}
