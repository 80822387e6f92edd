# What the engine needs of the toolkit. Sets GPUCHECK_SANITIZER_INCLUDE_DIR where the tracer can be built.
if(NOT GPUCHECK_HAVE_CUDA)
  return()
endif()
if(CUDAToolkit_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "gpucheck: building the engine takes CUDA 13, and this is ${CUDAToolkit_VERSION}. Install one of "
                      "gpucheck's packages, which also check programs of CUDA 12, or pass -DGPUCHECK_CUDA=OFF.")
endif()

if(DEFINED GPUCHECK_SANITIZER_INCLUDE_DIR AND NOT EXISTS "${GPUCHECK_SANITIZER_INCLUDE_DIR}/sanitizer_patching.h")
  # A newer wheel keeps its files elsewhere.
  unset(GPUCHECK_SANITIZER_INCLUDE_DIR CACHE)
  unset(GPUCHECK_TRACER_DIR CACHE)
endif()
# The toolkit's header goes with its cuda.h, and any of 13.x will do: a build works with every release of the library.
find_path(GPUCHECK_SANITIZER_INCLUDE_DIR sanitizer_patching.h
  HINTS "${CUDAToolkit_BIN_DIR}/.." "${PROJECT_SOURCE_DIR}/.deps/nvidia/cu13"
  PATH_SUFFIXES compute-sanitizer/include include)
if(NOT GPUCHECK_SANITIZER_INCLUDE_DIR)
  message(WARNING "gpucheck: NVIDIA's Sanitizer API was not found, so kernels will not be traced. Run "
                  "`make -C ${PROJECT_SOURCE_DIR} deps`, or set GPUCHECK_SANITIZER_INCLUDE_DIR.")
endif()
