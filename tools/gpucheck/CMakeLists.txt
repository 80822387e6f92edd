find_package(CLI11 REQUIRED)

add_subdirectory(doctor)

add_executable(gpucheck_command
  child.cpp
  command_line.cpp
  completion.cpp
  console.cpp
  explain.cpp
  follow.cpp
  help.cpp
  install_kernel.cpp
  janitor.cpp
  main.cpp
  merge.cpp
  monitor.cpp
  notebook_link.cpp
  out_of_memory.cpp
  output_paths.cpp
  outputs.cpp
  preload.cpp
  private_folder.cpp
  program.cpp
  report_file.cpp
  run.cpp
  signal_witness.cpp)
set_target_properties(gpucheck_command PROPERTIES OUTPUT_NAME gpucheck)
target_link_libraries(gpucheck_command PRIVATE gpucheck_doctor gpucheck_report CLI11::CLI11 Threads::Threads)
# It is copied to GPU hosts that have nothing but glibc.
target_link_options(gpucheck_command PRIVATE -static-libstdc++ -static-libgcc)
gpucheck_favor_build_time(gpucheck_command)

file(READ notebook/install.py install_source)
file(READ notebook/gpucheck_kernel.py kernel_source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS notebook/install.py notebook/gpucheck_kernel.py)
configure_file(notebook/sources.hpp.in notebook_sources.hpp @ONLY)
target_include_directories(gpucheck_command PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
