# A project of its own, since it needs Clang and only the parsers. tests/fuzz/run builds it.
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

add_library(gpucheck_tables STATIC "${root}/sanitizer/protocol/fmt_definitions.cpp" "${root}/sanitizer/protocol/options.cpp")
target_include_directories(gpucheck_tables PUBLIC "${root}/sanitizer")
target_include_directories(gpucheck_tables SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

function(gpucheck_favor_build_time target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
endfunction()
include("${root}/tools/gpucheck/reporting.cmake")

add_executable(fuzzer fuzzer.cpp targets.cpp "${root}/tools/gpucheck/doctor/device_code.cpp")
target_link_libraries(fuzzer PRIVATE gpucheck_report)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
gpucheck_favor_build_time(fuzzer)

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
add_library(gpucheck::api INTERFACE IMPORTED GLOBAL)
target_include_directories(gpucheck::api INTERFACE "${root}/sanitizer/include")
set(GPUCHECK_HAVE_CUDA OFF)
include("${root}/cmake/Unity.cmake")
add_subdirectory("${root}/runtime" runtime EXCLUDE_FROM_ALL)

file(GLOB readers "${root}/runtime/nn/io/*.cpp")
list(FILTER readers EXCLUDE REGEX "checkpoint.cpp$")
add_executable(reader_fuzzer reader_fuzzer.cpp ${readers} "${root}/runtime/nn/core/dataset.cpp"
               "${root}/runtime/nn/core/tensor.cpp")
gpucheck_unite_folders(reader_fuzzer core io)
target_include_directories(reader_fuzzer PRIVATE "${root}/runtime/nn" "${root}/runtime/nn/include")
target_link_libraries(reader_fuzzer PRIVATE gpucheck::runtime fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB
                      gpucheck_utf8proc)
target_link_options(reader_fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
