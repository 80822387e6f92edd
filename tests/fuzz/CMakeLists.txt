# A project of its own, since it needs Clang and only the command's half. tests/fuzz/run builds it.
cmake_minimum_required(VERSION 3.25)
project(gpucheck_fuzzing VERSION 0 LANGUAGES CXX)

cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../..")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
add_compile_options(-gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)

add_library(gpucheck_tables STATIC "${root}/sanitizer/core/fmt_definitions.cpp" "${root}/sanitizer/core/options.cpp")
target_include_directories(gpucheck_tables PUBLIC "${root}/sanitizer" "${root}/tools/gpucheck")
target_include_directories(gpucheck_tables SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

function(gpucheck_favor_build_time target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
endfunction()
add_subdirectory("${root}/sanitizer/report" report)

add_executable(fuzzer fuzzer.cpp targets.cpp "${root}/tools/gpucheck/doctor/device_code.cpp")
target_link_libraries(fuzzer PRIVATE gpucheck_report)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
gpucheck_favor_build_time(fuzzer)
