# Enables CUDA where there is a toolkit. Sets GPUCHECK_HAVE_CUDA and GPUCHECK_ALL_ARCHITECTURES.
option(GPUCHECK_CUDA "Use the CUDA toolkit if there is one" ON)

set(GPUCHECK_HAVE_CUDA OFF)
if(GPUCHECK_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(NOT GPUCHECK_CUDA OR NOT CMAKE_CUDA_COMPILER)
  message(STATUS "gpucheck: building without CUDA, for the CPU device only")
  return()
endif()

# Turing through Blackwell. Code for X.0 also runs on X.y.
set(GPUCHECK_ALL_ARCHITECTURES 75-real 80-real 90-real 100-real 120)
execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE known_architectures)
if(NOT known_architectures MATCHES sm_120)
  set(GPUCHECK_ALL_ARCHITECTURES 75-real 80-real 90)
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES ${GPUCHECK_ALL_ARCHITECTURES})
endif()

enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
# CMake before 3.25.2 does not know that nvcc speaks C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
find_package(CUDAToolkit 12 REQUIRED)
set(GPUCHECK_HAVE_CUDA ON)
