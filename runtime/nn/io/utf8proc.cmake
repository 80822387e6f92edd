# The target gpucheck_utf8proc. An installed gpucheck carries the archive and its header beside this file, so that its
# users need install neither. The archive is C that asks nothing new of glibc, so it suits any compiler.
include_guard(GLOBAL)

if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/utf8proc")
  set(GPUCHECK_UTF8PROC_HEADER "${CMAKE_CURRENT_LIST_DIR}/utf8proc/utf8proc.h")
  set(GPUCHECK_UTF8PROC_LIBRARY "${CMAKE_CURRENT_LIST_DIR}/utf8proc/libutf8proc.a")
else()
  find_file(GPUCHECK_UTF8PROC_HEADER utf8proc.h)
  # The packages' compiler does not know Debian's folder.
  find_library(GPUCHECK_UTF8PROC_LIBRARY libutf8proc.a PATH_SUFFIXES ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  if(NOT GPUCHECK_UTF8PROC_HEADER OR NOT GPUCHECK_UTF8PROC_LIBRARY)
    message(FATAL_ERROR "gpucheck: a build from source needs utf8proc.h and libutf8proc.a. Install libutf8proc-dev.")
  endif()
endif()

add_library(gpucheck_utf8proc STATIC IMPORTED GLOBAL)
cmake_path(GET GPUCHECK_UTF8PROC_HEADER PARENT_PATH gpucheck_utf8proc_folder)
set_target_properties(gpucheck_utf8proc PROPERTIES IMPORTED_LOCATION "${GPUCHECK_UTF8PROC_LIBRARY}"
                      INTERFACE_INCLUDE_DIRECTORIES "${gpucheck_utf8proc_folder}")
