# libbacktrace comes with GCC, in a folder that only GCC searches.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libbacktrace.a
  OUTPUT_VARIABLE compiler_libbacktrace OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET compiler_libbacktrace PARENT_PATH compiler_folder)
find_library(GPUCHECK_BACKTRACE_LIBRARY libbacktrace.a HINTS "${compiler_folder}" REQUIRED)
find_file(GPUCHECK_BACKTRACE_HEADER backtrace.h HINTS "${compiler_folder}/include" REQUIRED)

add_library(gpucheck_report STATIC
  collector.cpp
  device_symbols.cpp
  elf_image.cpp
  finding_identity.cpp
  finding_text.cpp
  frame_role.cpp
  function_name.cpp
  host_symbols.cpp
  journal_reader.cpp
  journal_record.cpp
  json_report.cpp
  line_table.cpp
  mapped_file.cpp
  process_status.cpp
  stack_text.cpp
  summary_text.cpp
  symbolizer.cpp
  terminal_text.cpp)
target_compile_definitions(gpucheck_report
  PUBLIC GPUCHECK_VERSION="${PROJECT_VERSION}"
  PRIVATE GPUCHECK_BACKTRACE_HEADER="${GPUCHECK_BACKTRACE_HEADER}")
target_link_libraries(gpucheck_report
  PUBLIC gpucheck_tables
  PRIVATE nlohmann_json::nlohmann_json "${GPUCHECK_BACKTRACE_LIBRARY}")
target_link_options(gpucheck_report INTERFACE LINKER:--wrap=dl_iterate_phdr)  # See host_symbols.cpp.
gpucheck_favor_build_time(gpucheck_report)
