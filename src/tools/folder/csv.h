/* Finds the rows of a CSV file, and turns each into a line of JSON. */
#pragma once

#include "util/buf.h"

/* Follows the quotes through a file. Zeroed but for its delimiter, it is at the start of a row. */
typedef struct shf_csv_scanner {
    char delimiter;
    enum { SHF_CSV_CELL_START, SHF_CSV_PLAIN, SHF_CSV_QUOTED, SHF_CSV_AFTER_QUOTE } state;
    uint64_t line_ends; /* seen so far, those within cells too */
    bool after_return;
} shf_csv_scanner;

/* Picks the comma, semicolon or tab that the first line has most often outside quotes. Sets `*skip`
 * to the length of a first line such as "sep=;", which some spreadsheets write. */
char shf_csv_find_delimiter(size_t *skip, const char *data, size_t size, char otherwise);

/* Returns the length up to and including the line end that closes the row, or 0 if the row goes on
 * beyond `size` bytes. The line feed of a CRLF then forms a blank row. */
size_t shf_csv_scan(shf_csv_scanner *scanner, const char *data, size_t size);

typedef struct shf_csv_header {
    char delimiter;
    shf_strings names;
} shf_csv_header;

shf_status shf_csv_header_new(shf_csv_header **out, char delimiter, const char *row, size_t size,
                              shf_error *err);
void shf_csv_header_free(shf_csv_header *header);

/* Adds an object with a string for each column. */
shf_status shf_csv_to_json(shf_buf *out, const shf_csv_header *header, const char *row, size_t size,
                           shf_error *err);
