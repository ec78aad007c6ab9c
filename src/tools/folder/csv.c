/* Reads CSV as RFC 4180 has it. As in spreadsheets, a quote counts only at the start of a cell. */
#include "tools/folder/csv.h"

#include "util/text/text.h"
#include "util/util.h"

#include <stdlib.h>

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

char shf_csv_find_delimiter(size_t *skip, const char *data, size_t size, char otherwise) {
    static const char candidates[] = {',', ';', '\t'};
    size_t counts[sizeof candidates] = {0}, best = 0, at = 0;
    *skip = 0;
    if (size > 5 && memcmp(data, "sep=", 4) == 0 && is_line_end(data[5])) {
        *skip = 5;
        return data[4];
    }
    while (at < size && is_line_end(data[at]))
        at++;
    for (bool quoted = false; at < size && (quoted || !is_line_end(data[at])); at++) {
        quoted ^= data[at] == '"';
        for (size_t i = 0; i < sizeof candidates && !quoted; i++)
            counts[i] += data[at] == candidates[i];
    }
    for (size_t i = 1; i < sizeof candidates; i++)
        if (counts[i] > counts[best])
            best = i;
    if (!counts[best])
        return otherwise;
    return candidates[best];
}

typedef enum byte_role { CONTENT, QUOTING, CELL_END, ROW_END } byte_role;

static byte_role step(shf_csv_scanner *scanner, char c) {
    if (scanner->state == SHF_CSV_QUOTED) {
        scanner->state = c == '"' ? SHF_CSV_AFTER_QUOTE : SHF_CSV_QUOTED;
        return c == '"' ? QUOTING : CONTENT;
    }
    if (c == '"' && scanner->state != SHF_CSV_PLAIN) {
        bool is_doubled = scanner->state == SHF_CSV_AFTER_QUOTE;
        scanner->state = SHF_CSV_QUOTED;
        return is_doubled ? CONTENT : QUOTING;
    }
    if (c != scanner->delimiter && !is_line_end(c)) {
        scanner->state = SHF_CSV_PLAIN;
        return CONTENT;
    }
    scanner->state = SHF_CSV_CELL_START;
    return c == scanner->delimiter ? CELL_END : ROW_END;
}

size_t shf_csv_scan(shf_csv_scanner *scanner, const char *data, size_t size) {
    for (size_t at = 0; at < size; at++) {
        char c = data[at];
        scanner->line_ends += c == '\r' || (c == '\n' && !scanner->after_return);
        scanner->after_return = c == '\r';
        if (step(scanner, c) == ROW_END)
            return at + 1;
    }
    return 0;
}

static shf_status split_row(shf_strings *cells, char delimiter, const char *row, size_t size,
                            shf_error *err) {
    shf_csv_scanner scanner = {.delimiter = delimiter};
    SHF_AUTO_BUF cell = {0};
    if (shf_utf8_span(row, size) < size || memchr(row, 0, size))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "this row is not UTF-8 text; save the file as \"CSV UTF-8\", or convert it "
                        "with iconv -f WINDOWS-1252 -t UTF-8");
    for (size_t at = 0; at < size; at++) {
        byte_role role = step(&scanner, row[at]);
        if (role == CONTENT)
            shf_buf_add_char(&cell, row[at]);
        if (role == CELL_END) {
            SHF_TRY(shf_strings_add_buf(cells, &cell, err));
            shf_buf_cut(&cell, 0);
        }
    }
    if (scanner.state == SHF_CSV_QUOTED)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "a quote in this row is never closed; close it, or write the quote as \"\" "
                        "within a quoted cell");
    return shf_strings_add_buf(cells, &cell, err);
}

static void trim_spaces(char *text) {
    size_t start = strspn(text, " "), length = strlen(text + start);
    while (length && text[start + length - 1] == ' ')
        length--;
    memmove(text, text + start, length);
    text[length] = '\0';
}

static shf_status check_names(const shf_strings *names, shf_error *err) {
    SHF_AUTO_STRINGS sorted = {0};
    shf_quote quote;
    for (size_t i = 0; i < names->count; i++)
        SHF_TRY(shf_strings_add(&sorted, names->items[i], strlen(names->items[i]), err));
    shf_strings_sort(&sorted);
    for (size_t i = 1; i < sorted.count; i++)
        if (sorted.items[i][0] && strcmp(sorted.items[i - 1], sorted.items[i]) == 0)
            return shf_fail(err, SHF_ERR_FORMAT,
                            "two columns are named '%s'; the first row must name each column, or "
                            "to pack whole files, set `tables=files`",
                            shf_quoted(&quote, sorted.items[i]));
    return SHF_OK;
}

shf_status shf_csv_header_new(shf_csv_header **out, char delimiter, const char *row, size_t size,
                              shf_error *err) {
    shf_csv_header *header = calloc(1, sizeof *header);
    if (!header)
        return shf_error_nomem(err);
    header->delimiter = delimiter;
    shf_status status = split_row(&header->names, delimiter, row, size, err);
    for (size_t i = 0; i < header->names.count; i++)
        trim_spaces(header->names.items[i]);
    if (!status)
        status = check_names(&header->names, err);
    if (status)
        shf_csv_header_free(header);
    else
        *out = header;
    return status;
}

void shf_csv_header_free(shf_csv_header *header) {
    if (header)
        shf_strings_free(&header->names);
    free(header);
}

static void add_json_string(shf_buf *out, const char *text) {
    size_t length = shf_text_escape(NULL, 0, text, SHF_ESCAPE_JSON);
    shf_buf_add_char(out, '"');
    char *escaped = shf_buf_extend(out, length);
    if (escaped)
        shf_text_escape(escaped, length + 1, text, SHF_ESCAPE_JSON);
    shf_buf_add_char(out, '"');
}

/* Spreadsheets leave out or add empty cells at the end of a row. A column without a name goes by
 * its number, unless it is empty. */
shf_status shf_csv_to_json(shf_buf *out, const shf_csv_header *header, const char *row, size_t size,
                           shf_error *err) {
    SHF_AUTO_STRINGS cells = {0};
    const shf_strings *names = &header->names;
    SHF_TRY(split_row(&cells, header->delimiter, row, size, err));
    for (size_t i = names->count; i < cells.count; i++)
        if (cells.items[i][0])
            return shf_fail(
                err, SHF_ERR_FORMAT,
                "this row has %zu cells, and the first row names %zu columns; put quotes "
                "around a cell that has the delimiter in it, or set `on-error`",
                cells.count, names->count);
    shf_buf_add_char(out, '{');
    for (size_t i = 0, written = 0; i < names->count; i++) {
        const char *cell = i < cells.count ? cells.items[i] : "";
        if (!names->items[i][0] && !cell[0])
            continue;
        shf_buf_add_text(out, written++ ? ", " : "");
        if (names->items[i][0])
            add_json_string(out, names->items[i]);
        else
            shf_buf_printf(out, "\"column %zu\"", i + 1);
        shf_buf_add_text(out, ": ");
        add_json_string(out, cell);
    }
    shf_buf_add_char(out, '}');
    return shf_buf_check(out, err);
}
