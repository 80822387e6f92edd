find_package(CLI11 REQUIRED)

include(reporting.cmake)
add_subdirectory(doctor)

add_executable(gpucheck_command
  cli/command_line.cpp
  cli/completion.cpp
  cli/explain.cpp
  cli/help.cpp
  cli/install_kernel.cpp
  cli/main.cpp
  run/child.cpp
  run/collector.cpp
  run/console.cpp
  run/follow.cpp
  run/janitor.cpp
  run/merge.cpp
  run/monitor.cpp
  run/notebook_link.cpp
  run/out_of_memory.cpp
  run/output_paths.cpp
  run/outputs.cpp
  run/preload.cpp
  run/program.cpp
  run/report_file.cpp
  run/run.cpp
  run/signal_witness.cpp)
set_target_properties(gpucheck_command PROPERTIES OUTPUT_NAME gpucheck)
target_link_libraries(gpucheck_command PRIVATE gpucheck_doctor gpucheck_report CLI11::CLI11 Threads::Threads)
# It is copied to GPU hosts that have nothing but glibc.
target_link_options(gpucheck_command PRIVATE -static-libstdc++ -static-libgcc)
gpucheck_favor_build_time(gpucheck_command)

file(READ cli/notebook/install.py install_source)
file(READ cli/notebook/gpucheck_kernel.py kernel_source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  cli/notebook/install.py cli/notebook/gpucheck_kernel.py)
configure_file(cli/notebook/sources.hpp.in notebook_sources.hpp @ONLY)

file(GLOB lesson_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/sanitizer/engine/checks/*/lesson.txt")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${lesson_files})
set(lessons "")
foreach(file IN LISTS lesson_files)
  string(REGEX REPLACE ".*/([^/]+)/lesson.txt$" "\\1" folder "${file}")
  string(REPLACE _ - check ${folder})
  file(READ "${file}" lesson)
  string(APPEND lessons "{\"${check}\"_check, R\"lesson(${lesson})lesson\"},\n")
endforeach()
file(CONFIGURE OUTPUT lessons.inc CONTENT "@lessons@" @ONLY)
target_include_directories(gpucheck_command PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
