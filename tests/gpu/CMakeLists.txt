# The runner compiles the scenarios itself, and only where it finds a GPU.
find_package(Python3 3.10 COMPONENTS Interpreter)
if(NOT GPUCHECK_HAVE_CUDA OR NOT Python3_FOUND)
  message(STATUS "gpucheck: the GPU scenarios need CUDA and Python, and are left out")
  return()
endif()

add_test(NAME gpu.scenarios
  COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/run_cases.py" --gpucheck $<TARGET_FILE:gpucheck_command>
          --nvcc "${CMAKE_CUDA_COMPILER}" --cache "${CMAKE_CURRENT_BINARY_DIR}/programs"
          --log "${CMAKE_CURRENT_BINARY_DIR}/scenarios.log")
set_tests_properties(gpu.scenarios PROPERTIES SKIP_RETURN_CODE 77 RUN_SERIAL ON TIMEOUT 900)
