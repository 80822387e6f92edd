add_library(gpucheck_doctor STATIC
  binaries.cpp device_code.cpp diagnosis.cpp doctor.cpp machine.cpp self_test.cpp subprocess.cpp)
target_link_libraries(gpucheck_doctor PRIVATE gpucheck_report nlohmann_json::nlohmann_json)
gpucheck_favor_build_time(gpucheck_doctor)

set(tracer_search "${PROJECT_SOURCE_DIR}/sanitizer/backend/cuda/tracer_library.cpp")
add_executable(gpucheck_probe probe/gpu.cpp probe/main.cpp probe/steps.cpp "${tracer_search}")
set_target_properties(gpucheck_probe PROPERTIES
  OUTPUT_NAME gpucheck-probe RUNTIME_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
target_compile_definitions(gpucheck_probe PRIVATE GPUCHECK_BUILD_TRACER_DIR="${GPUCHECK_TRACER_DIR}")
# The driver needs threads, which glibc before 2.34 cannot safely load later.
target_link_libraries(gpucheck_probe PRIVATE gpucheck_tables gpucheck_api Threads::Threads)
target_link_options(gpucheck_probe PRIVATE -static-libstdc++ -static-libgcc)
gpucheck_favor_build_time(gpucheck_probe)
add_dependencies(gpucheck_doctor gpucheck_probe)

if(GPUCHECK_HAVE_CUDA)
  set(fatbin "${CMAKE_CURRENT_BINARY_DIR}/multiply.fatbin")
  add_custom_command(OUTPUT "${fatbin}"
    COMMAND "${CMAKE_CUDA_COMPILER}" -ccbin "${CMAKE_CXX_COMPILER}" --fatbin -arch=all-major
            "${CMAKE_CURRENT_SOURCE_DIR}/probe/multiply.cu" -o "${fatbin}"
    DEPENDS probe/multiply.cu VERBATIM)
  target_sources(gpucheck_probe PRIVATE "${fatbin}")
  set_source_files_properties(probe/gpu.cpp PROPERTIES
    OBJECT_DEPENDS "${fatbin}" COMPILE_DEFINITIONS "GPUCHECK_PROBE_FATBIN=\"${fatbin}\"")
endif()
