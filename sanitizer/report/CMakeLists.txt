# libbacktrace comes with GCC, in a folder that only GCC searches.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libbacktrace.a
  OUTPUT_VARIABLE compiler_libbacktrace OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET compiler_libbacktrace PARENT_PATH compiler_folder)
find_library(GPUCHECK_BACKTRACE_LIBRARY libbacktrace.a HINTS "${compiler_folder}" REQUIRED)
find_file(GPUCHECK_BACKTRACE_HEADER backtrace.h HINTS "${compiler_folder}/include" REQUIRED)

add_library(gpucheck_report STATIC
  baseline.cpp
  collector.cpp
  coverage_gaps.cpp
  device_symbols.cpp
  elf_image.cpp
  finding_identity.cpp
  finding_story.cpp
  finding_text.cpp
  frame_role.cpp
  function_name.cpp
  host_symbols.cpp
  html_figures.cpp
  html_report.cpp
  input_file.cpp
  journal_reader.cpp
  journal_record.cpp
  json_report.cpp
  json_value.cpp
  launch_sites.cpp
  line_table.cpp
  mapped_file.cpp
  merger.cpp
  needed_waits.cpp
  process_status.cpp
  read_parts.cpp
  residency_text.cpp
  rule_set.cpp
  sarif_report.cpp
  saved_report.cpp
  source_file.cpp
  stack_text.cpp
  summary_text.cpp
  suppressions.cpp
  symbolizer.cpp
  terminal_text.cpp
  timeline_trace.cpp
  triage.cpp)
target_compile_definitions(gpucheck_report
  PUBLIC GPUCHECK_VERSION="${PROJECT_VERSION}"
  PRIVATE GPUCHECK_BACKTRACE_HEADER="${GPUCHECK_BACKTRACE_HEADER}")
target_link_libraries(gpucheck_report
  PUBLIC gpucheck_tables
  PRIVATE nlohmann_json::nlohmann_json "${GPUCHECK_BACKTRACE_LIBRARY}")
target_link_options(gpucheck_report INTERFACE LINKER:--wrap=dl_iterate_phdr)  # See host_symbols.cpp.
gpucheck_favor_build_time(gpucheck_report)

file(READ html/report.css report_style)
file(READ html/report.js report_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS html/report.css html/report.js)
configure_file(html/assets.hpp.in html_assets.hpp @ONLY)
target_include_directories(gpucheck_report PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
