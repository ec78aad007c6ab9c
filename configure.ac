AC_PREREQ([2.69])
AC_INIT([shardfeed], [0.2.0])
AC_CONFIG_SRCDIR([include/shardfeed/shardfeed.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([pic-only])
AC_DEFINE([_GNU_SOURCE], [1], [POSIX and Linux interfaces])
AC_DEFINE([_FILE_OFFSET_BITS], [64], [Large files])

dnl The packages that the library links to, for shardfeed.pc.
SHF_REQUIRES=`awk '$1 == "required" && $4 !~ /\.h$/ { printf "%s %s %s ", $4, $5, $6 }' "$srcdir/dependencies.txt"`
AC_SUBST([CONFIG_STATUS_DEPENDENCIES], ['$(top_srcdir)/dependencies.txt'])
PKG_PROG_PKG_CONFIG

dnl SHF_OPTIONAL(NAME, HELP, MACRO, CHECK): --with-NAME demands a library, and --without-NAME leaves it
dnl out. Otherwise it is used if CHECK sets found=yes.
AC_DEFUN([SHF_OPTIONAL],
  [AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [$2])], [], [with_$1=check])
   found=no
   AS_IF([test "x$with_$1" != xno], [$4])
   AS_IF([test $found = yes], [AC_DEFINE([$3], [1], [$1 is present])],
     [test "x$with_$1" = xyes], [AC_MSG_ERROR([$1 was not found; see dependencies.txt])])
   with_$1=$found])
AC_DEFUN([SHF_CHECK_PACKAGE], [PKG_CHECK_EXISTS([$1], [found=yes SHF_REQUIRES="$SHF_REQUIRES $1"])])

SHF_OPTIONAL([isal], [inflate gzip with zlib, even if the faster ISA-L is present], [HAVE_ISAL],
  [SHF_CHECK_PACKAGE([libisal])])
AM_CONDITIONAL([HAVE_ISAL], [test "x$with_isal" = xyes])
SHF_OPTIONAL([giflib], [do not decode GIF], [HAVE_GIF_LIB_H],
  [AC_CHECK_HEADER([gif_lib.h], [AC_CHECK_LIB([gif], [DGifOpen], [found=yes GIF_LIBS=-lgif])])])
AC_SUBST([GIF_LIBS])
SHF_OPTIONAL([libtiff], [do not decode TIFF], [HAVE_TIFF_4], [SHF_CHECK_PACKAGE([libtiff-4 >= 4.5])])
SHF_OPTIONAL([libwebpdemux], [do not decode animated WebP], [HAVE_WEBPDEMUX],
  [SHF_CHECK_PACKAGE([libwebpdemux])])
SHF_OPTIONAL([libsndfile], [do not decode audio], [HAVE_SNDFILE], [SHF_CHECK_PACKAGE([sndfile >= 1.0.29])])
SHF_OPTIONAL([libsoxr], [do not resample audio], [HAVE_SOXR_H],
  [AC_CHECK_HEADER([soxr.h], [found=yes DL_LIBS=-ldl SOXR_LIBS=-lsoxr])])
dnl Only the benchmark links to libsoxr. The library loads it when it is needed.
AC_SUBST([SOXR_LIBS])
AC_SUBST([DL_LIBS])
PKG_CHECK_MODULES([DEPS], [$SHF_REQUIRES])
AC_SUBST([SHF_REQUIRES])
DEPS_LIBS="$DEPS_LIBS $GIF_LIBS $DL_LIBS -lm"
saved_CPPFLAGS=$CPPFLAGS
saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $DEPS_CFLAGS"
LIBS=$DEPS_LIBS
AC_CHECK_FUNC([jpeg_crop_scanline], [], [AC_MSG_ERROR([this libjpeg is not libjpeg-turbo])])
dnl Where GNU libiconv's header hides the C library's, as in conda, its library is needed too.
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <iconv.h>]], [[return !iconv_open("", "");]])],
  [], [ICONV_LIBS=-liconv])
DEPS_LIBS="$DEPS_LIBS $ICONV_LIBS"
AC_SUBST([ICONV_LIBS])
AC_CHECK_HEADER([dlpack/dlpack.h], [], [AC_MSG_ERROR([the DLPack header (libdlpack-dev) was not found])])
CPPFLAGS=$saved_CPPFLAGS
LIBS=$saved_LIBS

dnl Only the tests need these, and `make check` fails without them.
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([make check needs cmocka])])
AC_ARG_VAR([PYTHON], [a Python 3 with pytest, for the tests and the benchmark])
AC_MSG_CHECKING([for a Python with pytest])
for candidate in /usr/bin/python3 python3; do
  AS_IF([test -z "$PYTHON" && "$candidate" -c 'import pytest' 2>/dev/null], [PYTHON=$candidate])
done
AC_MSG_RESULT([${PYTHON:-none}])
PYTHON=${PYTHON:-python3}
PYTHON_CFLAGS="-isystem `"$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null || echo .`"
AC_SUBST([PYTHON_CFLAGS])

WARN_CFLAGS="-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#ifdef __clang__
#error
#endif]])], [WARN_CFLAGS="$WARN_CFLAGS -Wno-format-truncation"])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])

AC_CONFIG_FILES([Makefile shardfeed.pc shardfeed-uninstalled.pc])
AC_OUTPUT
