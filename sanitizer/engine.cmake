# The part of the engine that decides. It has no CUDA in it, so its tests run anywhere.
add_library(gpucheck_core STATIC
  checks/advice.cpp checks/async_race.cpp checks/out_of_memory.cpp
  checks/bad_copy.cpp checks/bad_free.cpp checks/cuda_error.cpp checks/host_access.cpp checks/kernel_access.cpp
  checks/leak.cpp checks/operand.cpp checks/overwritten.cpp checks/poison_read.cpp checks/uninit_copy.cpp
  checks/unwritten.cpp
  core/allocation_map.cpp core/cubin.cpp core/finding.cpp core/journal.cpp core/journal_reader_process.cpp
  core/journal_records.cpp core/modules.cpp core/reporter.cpp core/scan.cpp core/stacks.cpp
  core/ledger.cpp core/order.cpp core/ranges.cpp core/stack_cache.cpp
  products/blas.cpp products/blas_lt.cpp products/product.cpp watch/product_watch.cpp
  watch/content_watch.cpp watch/flight_watch.cpp watch/reuse_watch.cpp watch/stall_watch.cpp watch/traffic.cpp
  watch/copy_watch.cpp watch/error_watch.cpp watch/launch.cpp watch/launch_watch.cpp watch/memory_watch.cpp
  watch/operation_watch.cpp watch/signature.cpp watch/trace_watch.cpp watch/trial_runs.cpp)
gpucheck_unite_folders(gpucheck_core checks core products watch)
find_package(Boost REQUIRED)
find_path(GPUCHECK_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h
          HINTS ${CUDAToolkit_INCLUDE_DIRS} "${PROJECT_SOURCE_DIR}/.deps/nvidia/cu13/include")
target_link_libraries(gpucheck_core PUBLIC gpucheck_tables Boost::headers Threads::Threads ${CMAKE_DL_LIBS}
                      PRIVATE nlohmann_json::nlohmann_json)

add_library(gpucheck_engine SHARED
  host/fault_handler.cpp host/heap.cpp host/heap_hooks.cpp host/io_hooks.cpp host/process_addresses.cpp
  host/clock_hooks.cpp host/signal_masks.cpp host/static_data.cpp host/thread_stacks.cpp
  interpose/c_api.cpp interpose/dlsym_hook.cpp interpose/engine.cpp interpose/hook_table.cpp
  interpose/loader_hooks.cpp interpose/real_symbols.cpp
  python/backward.cpp python/cupy_pool.cpp python/frames.cpp python/host_arrays.cpp python/imports.cpp
  python/pools.cpp python/symbol_table.cpp python/torch_pool.cpp)
gpucheck_unite_folders(gpucheck_engine host interpose python)
# It must undefine _FORTIFY_SOURCE before any header is read.
set_source_files_properties(host/io_hooks.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(gpucheck_core gpucheck_engine PROPERTIES CXX_VISIBILITY_PRESET hidden)
foreach(target gpucheck_core gpucheck_engine)
  # The hooks' own flag needs that model of thread-local storage, and the rest then gets it for nothing.
  target_compile_options(${target} PRIVATE -ftls-model=initial-exec -fno-plt "$<$<CONFIG:RelWithDebInfo>:-g1>")
endforeach()
set_target_properties(gpucheck_engine PROPERTIES OUTPUT_NAME gpucheck
                      LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/interpose/exports.map")
target_link_libraries(gpucheck_engine PRIVATE gpucheck_core gpucheck_api)
# Its own, hidden C++ runtime cannot clash with the program's, and it must survive dlclose.
target_link_options(gpucheck_engine PRIVATE -static-libstdc++ -static-libgcc
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/interpose/exports.map,-z,nodelete,-z,defs,-z,now")

# Nothing in a program refers to the engine, so --as-needed would drop it; and since the engine exports functions of
# the driver and of cuBLAS, it would drop those libraries too.
add_library(gpucheck_sanitizer INTERFACE)
add_library(gpucheck::sanitizer ALIAS gpucheck_sanitizer)
add_library(gpucheck::engine ALIAS gpucheck_engine)
target_link_libraries(gpucheck_sanitizer INTERFACE gpucheck_api gpucheck_engine)
target_link_options(gpucheck_sanitizer INTERFACE "$<HOST_LINK:LINKER:--no-as-needed>")
# As an option it is ahead of every library, which the driver and, before glibc 2.34, libdl would otherwise be.
target_link_options(gpucheck_sanitizer INTERFACE "$<HOST_LINK:$<TARGET_FILE:gpucheck::engine>>")

if(GPUCHECK_NVTX_INCLUDE_DIR)
  target_sources(gpucheck_engine PRIVATE nvtx/injection.cpp)
  target_include_directories(gpucheck_engine SYSTEM PRIVATE "${GPUCHECK_NVTX_INCLUDE_DIR}")
else()
  target_sources(gpucheck_engine PRIVATE nvtx/no_nvtx.cpp)
endif()

if(NOT GPUCHECK_HAVE_CUDA)
  target_sources(gpucheck_engine PRIVATE cuda/no_cuda.cpp)
  return()
endif()

# Compiles `source` to a fat binary, which `embedder` includes by the path in `definition`.
function(gpucheck_embed_device_code source embedder definition)
  get_filename_component(name "${source}" NAME_WE)
  set(fatbin "${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin")
  set(targets "")
  foreach(architecture IN LISTS CMAKE_CUDA_ARCHITECTURES)
    if(architecture MATCHES "^([0-9]+[af]?)(-real)?$")
      list(APPEND targets "-gencode=arch=compute_${CMAKE_MATCH_1},code=sm_${CMAKE_MATCH_1}")
      if(NOT CMAKE_MATCH_2)
        list(APPEND targets "-gencode=arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1}")
      endif()
    elseif(architecture MATCHES "^([0-9]+)-virtual$")
      list(APPEND targets "-gencode=arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1}")
    else()
      list(APPEND targets "-arch=${architecture}")
    endif()
  endforeach()
  add_custom_command(OUTPUT "${fatbin}"
    COMMAND "${CMAKE_CUDA_COMPILER}" -ccbin "${CMAKE_CXX_COMPILER}" -std=c++20 --fatbin ${targets} ${ARGN}
            "-I${CMAKE_CURRENT_SOURCE_DIR}" -MD -MF "${fatbin}.d" "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${fatbin}"
    DEPENDS "${source}" DEPFILE "${fatbin}.d" VERBATIM)
  target_sources(gpucheck_engine PRIVATE "${embedder}" "${fatbin}")
  set_source_files_properties("${embedder}" PROPERTIES OBJECT_DEPENDS "${fatbin}"
                              COMPILE_DEFINITIONS "${definition}=\"${fatbin}\"")
endfunction()

target_sources(gpucheck_engine PRIVATE
  cuda/allocating.cpp cuda/blas_call.cpp cuda/context.cpp cuda/contexts.cpp cuda/driver.cpp cuda/driver_call.cpp
  cuda/event_stopwatch.cpp cuda/graph_model.cpp cuda/kernels.cpp cuda/trace_buffers.cpp cuda/tracer.cpp
  cuda/traced_code.cpp cuda/hooks/interop_hooks.cpp
  cuda/value_reader.cpp
  cuda/hooks/allocation_hooks.cpp cuda/hooks/blas_hooks.cpp cuda/hooks/blas_lt_hooks.cpp cuda/hooks/context_hooks.cpp
  cuda/hooks/copy_hooks.cpp cuda/hooks/entry_hooks.cpp cuda/hooks/free_hooks.cpp cuda/hooks/graph_hooks.cpp
  cuda/hooks/launch_hooks.cpp cuda/hooks/profiler_hooks.cpp cuda/hooks/sync_hooks.cpp cuda/hooks/tensor_map_hooks.cpp
  cuda/hooks/virtual_memory_hooks.cpp)
gpucheck_unite_folders(gpucheck_engine cuda hooks)
target_include_directories(gpucheck_engine SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
gpucheck_embed_device_code(cuda/jobs_kernel.cu cuda/job_runner.cpp GPUCHECK_JOBS_FATBIN)

if(GPUCHECK_SANITIZER_INCLUDE_DIR)
  gpucheck_embed_device_code(cuda/trace_patches.cu cuda/patch_api.cpp GPUCHECK_PATCHES_FATBIN
                             --compile-as-tools-patch "-I${GPUCHECK_SANITIZER_INCLUDE_DIR}")
  target_sources(gpucheck_engine PRIVATE cuda/tracer_library.cpp)
  target_include_directories(gpucheck_engine SYSTEM PRIVATE "${GPUCHECK_SANITIZER_INCLUDE_DIR}")
  find_path(GPUCHECK_TRACER_DIR libsanitizer-public.so NO_DEFAULT_PATH
            HINTS "${PROJECT_SOURCE_DIR}/.deps/nvidia/cu13" "${GPUCHECK_SANITIZER_INCLUDE_DIR}/.."
            PATH_SUFFIXES compute-sanitizer lib)
  set_source_files_properties(cuda/tracer_library.cpp PROPERTIES
                              COMPILE_DEFINITIONS "GPUCHECK_BUILD_TRACER_DIR=\"${GPUCHECK_TRACER_DIR}\"")
else()
  target_sources(gpucheck_engine PRIVATE cuda/no_patch_api.cpp)
endif()
