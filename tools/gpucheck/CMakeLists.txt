find_package(CLI11 REQUIRED)

add_executable(gpucheck_command
  child.cpp
  command_line.cpp
  console.cpp
  follow.cpp
  main.cpp
  monitor.cpp
  preload.cpp
  private_folder.cpp
  program.cpp
  report_file.cpp
  run.cpp
  signal_witness.cpp)
set_target_properties(gpucheck_command PROPERTIES OUTPUT_NAME gpucheck)
target_link_libraries(gpucheck_command PRIVATE gpucheck_report CLI11::CLI11 Threads::Threads)
# It is copied to GPU hosts that have nothing but glibc.
target_link_options(gpucheck_command PRIVATE -static-libstdc++ -static-libgcc)
gpucheck_favor_build_time(gpucheck_command)
