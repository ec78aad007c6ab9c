AM_CPPFLAGS = -I$(srcdir)/include -I$(srcdir)/src $(DEPS_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fno-semantic-interposition $(WARN_CFLAGS)
AM_LDFLAGS = -pthread -static

include sources.am

pkginclude_HEADERS = \
    include/shardfeed/common.h include/shardfeed/context.h include/shardfeed/decode.h \
    include/shardfeed/credentials.h \
    include/shardfeed/error.h include/shardfeed/index.h include/shardfeed/iter.h \
    include/shardfeed/loader.h include/shardfeed/model.h include/shardfeed/object.h \
    include/shardfeed/options.h include/shardfeed/plan.h include/shardfeed/sample.h \
    include/shardfeed/shard.h include/shardfeed/shardfeed.h include/shardfeed/source.h \
    include/shardfeed/stages.h include/shardfeed/tensor.h include/shardfeed/text.h \
    include/shardfeed/tools.h include/shardfeed/transform.h include/shardfeed/value.h \
    include/shardfeed/queue.h include/shardfeed/view.h include/shardfeed/writer.h

lib_LTLIBRARIES = libshardfeed.la
libshardfeed_la_SOURCES = $(LIBRARY_FILES)
libshardfeed_la_LIBADD = $(DEPS_LIBS)
libshardfeed_la_LDFLAGS = -pthread -version-info 1:0:1 -no-undefined

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = shardfeed.pc

# Programs find a library in /usr/local/lib only through a cache, which only root can refresh.
LDCONFIG = /sbin/ldconfig
install-exec-hook:
	[ -n '$(DESTDIR)' ] || $(LDCONFIG) 2>/dev/null || :

# Programs take the static library, so each is one file that runs from anywhere.
LDADD = libshardfeed.la $(DEPS_LIBS)

bin_PROGRAMS = shardfeed
shardfeed_SOURCES = $(COMMAND_FILES)

nodist_man_MANS = shardfeed.1
completiondir = $(datadir)/bash-completion/completions
completion_DATA = completion/shardfeed
CLEANFILES = $(nodist_man_MANS) $(completion_DATA)

shardfeed.1: shardfeed$(EXEEXT)
	$(AM_V_GEN)./shardfeed help man >$@

completion/shardfeed: shardfeed$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) completion && ./shardfeed help completion >$@

noinst_PROGRAMS = \
    examples/consumer examples/copy examples/loop examples/make_dataset examples/own_codec \
    examples/own_operation examples/own_scheme examples/own_stage examples/producer examples/train \
    bench/yardstick bench/jpeg_yardstick
noinst_PROGRAMS += bench/audio_yardstick
bench_audio_yardstick_LDADD = $(DEPS_LIBS) $(SOXR_LIBS)
bench_yardstick_LDADD = $(DEPS_LIBS)
bench_jpeg_yardstick_LDADD = $(DEPS_LIBS)

check_PROGRAMS = tests/unit/tests docs/options_page
tests_unit_tests_SOURCES = \
    tests/unit/support.c \
    tests/unit/support.h \
    tests/unit/test_async_map.c \
    tests/unit/test_ahead.c \
    tests/unit/test_audio.c \
    tests/unit/test_codecs.c \
    tests/unit/test_encoding.c \
    tests/unit/test_epochs.c \
    tests/unit/test_error_callback.c \
    tests/unit/test_memory.c \
    tests/unit/test_objects.c \
    tests/unit/test_own_stages.c \
    tests/unit/test_resume.c \
    tests/unit/test_sources.c \
    tests/unit/test_stages.c \
    tests/unit/test_starving.c \
    tests/unit/test_tensors.c \
    tests/unit/test_util.c \
    tests/unit/test_walker.c \
    tests/unit/test_watch.c \
    tests/unit/test_writer.c
tests_unit_tests_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_tests_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc \
    -Wl,--wrap=aligned_alloc,--wrap=strdup,--wrap=strndup,--wrap=json_loads
tests_unit_tests_LDADD = $(LDADD) $(CMOCKA_LIBS)

# `.ci/run fuzz` builds this with clang.
EXTRA_PROGRAMS = tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = tests/fuzz/targets.c
tests_fuzz_fuzzer_LDFLAGS = $(AM_LDFLAGS) -Xcompiler -fsanitize=fuzzer

# The package, as python/shardfeed in the build folder. For an install, setup.py builds it instead.
EXTRA_LTLIBRARIES = libextension.la
libextension_la_SOURCES = $(EXTENSION_FILES) $(COMMAND_FILES)
libextension_la_CPPFLAGS = $(AM_CPPFLAGS) $(PYTHON_CFLAGS) -Dmain=shf_command_main
libextension_la_CFLAGS = $(AM_CFLAGS) -Wno-missing-prototypes

python/shardfeed/_core.abi3.so: libextension.la libshardfeed.la
	$(AM_V_GEN)$(MKDIR_P) python/shardfeed && $(CC) $(CFLAGS) $(LDFLAGS) -shared -pthread -o $@ \
	    -Wl,--whole-archive .libs/libextension.a -Wl,--no-whole-archive .libs/libshardfeed.a \
	    -Wl,-Bsymbolic $(DEPS_LIBS) -ldl

package: python/shardfeed/_core.abi3.so
	$(AM_V_at)ln -sf '$(abs_srcdir)'/src/python/shardfeed/* python/shardfeed/

clean-local:
	rm -rf python site libextension.la tests/unit.log

# An extension that is built with a sanitizer needs a Python that is linked with it.
INTERPRETER = $(PYTHON)
PYTHON_ENV = PYTHONDONTWRITEBYTECODE=1 SHARDFEED_BUILD='$(abs_builddir)' \
    PYTHONPATH='$(abs_builddir)/python' INTERPRETER='$(INTERPRETER)'
# The tests often wait for servers and timeouts, so they get two more processes than there are cores.
PYTEST = -m pytest -q -p no:cacheprovider $(PYTEST_FLAGS) \
    `$(PYTHON) -c 'import os, xdist; print("-n", os.cpu_count() + 2)' 2>/dev/null`

CHECKS = check-c check-python
check-local: $(CHECKS)

check-c: tests/unit/tests
	tests/unit/tests >tests/unit.log 2>&1 || { cat tests/unit.log; exit 1; }
	@echo "`grep -c '  OK ]' tests/unit.log` C tests passed"

check-python: package
	$(PYTHON_ENV) $(PYTHON) $(PYTEST) $(srcdir)/tests/cli
	$(PYTHON_ENV) $(INTERPRETER) $(PYTEST) $(srcdir)/tests/python

.PHONY: bench check-c check-python docs options-page package soak
options-page: docs/options_page package
	docs/options_page >$(srcdir)/docs/options.md
	$(PYTHON_ENV) $(PYTHON) $(srcdir)/docs/keywords.py >keywords.tmp
	mv keywords.tmp $(srcdir)/src/python/shardfeed/_keywords.py

docs:
	$(PYTHON) -B $(srcdir)/docs/build_site.py site

soak: all package
	$(PYTHON_ENV) $(PYTHON) $(srcdir)/bench/soak.py $(SOAK_SECONDS)

bench: all package
	$(PYTHON_ENV) $(PYTHON) $(srcdir)/bench/run.py $(BENCH_FLAGS)

EXTRA_DIST = README.md CONTRIBUTING.md bootstrap dependencies.txt pyproject.toml setup.py MANIFEST.in specs \
    examples/daemons.sh examples/example.h

dist-hook:
	chmod -R u+w '$(distdir)'
	cd $(srcdir) && tar -cf - --exclude __pycache__ docs/*.md docs/*.py docs/speed.svg docs/recipes \
	    bench/*.py examples/*.py examples/recipes tests/compat/[0-9]* src/python/shardfeed \
	    `find src -name '*.h'` `find tests -name '*.py'` | \
	    tar -xf - -C '$(abs_builddir)/$(distdir)'
