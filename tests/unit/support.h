/* What the C tests share. Each test runs in a fresh folder, which is the working directory. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "util/buf.h"
#include "util/util.h"

#include <shardfeed/shardfeed.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* For the call under test. */
extern shf_error fault;

/* The warnings so far, a line each. */
extern shf_buf warnings;

#define OK(call) expect_status(call, SHF_OK, "", __FILE__, __LINE__)
#define ENDS(call) expect_status(call, SHF_END, "", __FILE__, __LINE__)
#define FAILS(call, status, words) expect_status(call, status, words, __FILE__, __LINE__)
void expect_status(shf_status got, shf_status wanted, const char *words, const char *file,
                   int line);

int enter_folder(void **state);
int leave_folder(void **state);
#define TEST(name) static void name(__attribute__((unused)) void **state)
#define CASE(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

/* `settings` are separated by spaces. */
shf_options *options_of(const char *settings);
shf_context *context_of(const char *settings);
shf_loader *loader_of(const char *source, const char *settings);

/* All of an epoch's shards, from a context of its own or from the one given. */
shf_iter *shards_in(shf_context *context, const char *source);
shf_iter *samples_in(shf_context *context, const char *source);

/* Writes NAME-0.tar, ... The keys are NAME0, NAME1, ..., and "cls" holds the same number. */
void write_shards(const char *name, unsigned shards, unsigned samples_each);
unsigned number_of(const shf_sample *sample);

void write_file(const char *path, const void *data, size_t size);
void read_file(shf_buf *out, const char *path);
bool exists(const char *path);

/* The keys or URLs up to the end, each followed by a space. The text lasts for the test. */
const char *drain(shf_iter *iter);
const char *drain_epoch(shf_loader *loader);

/* Counts words of such a text: all of them, or those that start with `prefix`. */
size_t count_words(const char *text, const char *prefix);

int test_async_map(void);
int test_ahead(void);
int test_audio(void);
int test_base(void);
int test_codecs(void);
int test_encoding(void);
int test_epochs(void);
int test_error_callback(void);
int test_memory(void);
int test_objects(void);
int test_own_stages(void);
int test_resume(void);
int test_sources(void);
int test_stages(void);
int test_starving(void);
int test_tensors(void);
int test_walker(void);
int test_watch(void);
int test_writer(void);

#endif
