# Sets GPUCHECK_HAVE_CUDA, and GPUCHECK_SANITIZER_INCLUDE_DIR where the tracer can be built.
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

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  # Turing through Blackwell. Code for X.0 also runs on X.y.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 100-real 120)
endif()
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
find_package(CUDAToolkit 13 REQUIRED)
set(GPUCHECK_HAVE_CUDA ON)

find_path(GPUCHECK_SANITIZER_INCLUDE_DIR sanitizer_patching.h
  HINTS "${CUDAToolkit_BIN_DIR}/../compute-sanitizer/include" "${PROJECT_SOURCE_DIR}/.deps/nvidia/cu13/include"
  PATH_SUFFIXES compute-sanitizer/include)
if(NOT GPUCHECK_SANITIZER_INCLUDE_DIR)
  message(WARNING "gpucheck: NVIDIA's Sanitizer API was not found, so kernels will not be traced. Run `make deps`.")
endif()
