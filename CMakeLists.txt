cmake_minimum_required(VERSION 3.25)
project(gpucheck VERSION 0.1.0 DESCRIPTION "GPU memory and transfer debugger for CUDA programs" LANGUAGES C CXX)

if(CMAKE_SYSTEM_PROCESSOR AND NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  message(FATAL_ERROR "gpucheck needs x86-64, not ${CMAKE_SYSTEM_PROCESSOR}: its hooks and its reading of stacks are "
                      "written for that processor.")
endif()

option(GPUCHECK_BUILD_RUNTIME "Build the runtime and the training core, which need OpenBLAS and zlib" ON)
include(CMakeDependentOption)
cmake_dependent_option(GPUCHECK_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL} GPUCHECK_BUILD_RUNTIME OFF)
cmake_dependent_option(GPUCHECK_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL} GPUCHECK_BUILD_RUNTIME OFF)

include(cmake/Settings.cmake)
include(cmake/Cuda.cmake)
include(cmake/Tracer.cmake)

block()
  # A parent project may leave its own kernels to the driver's compiler, but the tracer's patches must be ready-made.
  if(NOT PROJECT_IS_TOP_LEVEL)
    set(CMAKE_CUDA_ARCHITECTURES ${GPUCHECK_ALL_ARCHITECTURES})
  endif()
  add_subdirectory(sanitizer)
endblock()

if(PROJECT_IS_TOP_LEVEL AND GPUCHECK_BUILD_RUNTIME)
  add_subdirectory(runtime)
  # Reports need only its lines, and describing its variables takes up to a third of its build time.
  target_compile_options(gpucheck_nn PRIVATE "$<$<AND:$<CONFIG:RelWithDebInfo>,$<COMPILE_LANGUAGE:CXX>>:-g1>")
  add_subdirectory(tools)
else()
  if(GPUCHECK_BUILD_RUNTIME)
    add_subdirectory(runtime EXCLUDE_FROM_ALL)
  endif()
  add_subdirectory(tools/gpucheck)
  # A linked program starts the command to report for it.
  add_dependencies(gpucheck_sanitizer gpucheck_command)
endif()
add_executable(gpucheck::command ALIAS gpucheck_command)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(packaging)
endif()
if(GPUCHECK_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(GPUCHECK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
