find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(ZLIB REQUIRED)

add_executable(nn_tests convolution_run_test.cpp deep_test.cpp layer_contract_test.cpp learning_test.cpp
  pytorch_test.cpp readers_test.cpp tiles_test.cpp trainer_options_test.cpp training_test.cpp)
set_target_properties(nn_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)  # Catch2 is then parsed once.
target_include_directories(nn_tests PRIVATE "${PROJECT_SOURCE_DIR}/runtime/nn")
target_compile_definitions(nn_tests PRIVATE PYTORCH_STEPS="${CMAKE_CURRENT_SOURCE_DIR}/pytorch_steps.safetensors")
target_link_libraries(nn_tests PRIVATE gpucheck::nn gpucheck_test_main ZLIB::ZLIB)
add_test(NAME nn.files COMMAND nn_tests [files])
gpucheck_test_on_each_device(nn.training nn_tests ~[files]~[.])

add_executable(earlier_program earlier_program.cpp)
target_link_libraries(earlier_program PRIVATE gpucheck::nn)
add_test(NAME nn.earlier_program COMMAND earlier_program)

if(GPUCHECK_HAVE_CUDA)
  add_library(nvtx_recorder MODULE nvtx_recorder.cpp)
  target_include_directories(nvtx_recorder SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  gpucheck_test_on_each_device(nn.nvtx
    "${CMAKE_COMMAND}" -E env NVTX_INJECTION64_PATH=$<TARGET_FILE:nvtx_recorder> $<TARGET_FILE:nn_tests> [nvtx])
endif()

set(checked "")
if(GPUCHECK_CHECKS AND TARGET gpucheck::sanitizer)
  set(checked $<TARGET_FILE:gpucheck_command> --fail-on warning)
  gpucheck_test_on_each_device(nn.checked ${checked} $<TARGET_FILE:nn_tests> ~[files]~[.],[engine])
  if(TARGET nvtx_recorder)
    gpucheck_test_on_each_device(nn.nvtx.checked "${CMAKE_COMMAND}" -E env
      NVTX_INJECTION64_PATH=$<TARGET_FILE:nvtx_recorder> ${checked} $<TARGET_FILE:nn_tests> [nvtx])
    add_test(NAME nn.guarded COMMAND gpucheck_command --no-transfers-in "ep*" $<TARGET_FILE:nn_tests> [nvtx])
    set_tests_properties(nn.guarded PROPERTIES
      ENVIRONMENT "GPUCHECK_TEST_DEVICE=cpu;NVTX_INJECTION64_PATH=$<TARGET_FILE:nvtx_recorder>"
      PASS_REGULAR_EXPRESSION "error.redundant-transfer.: a download of [0-9]+ bytes inside the range 'epoch'")
  endif()
endif()

if(GPUCHECK_BUILD_EXAMPLES)
  add_test(NAME nn.examples COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/examples_test.py"
    $<TARGET_FILE_DIR:mlp> ${checked})
  set_tests_properties(nn.examples PROPERTIES ENVIRONMENT OPENBLAS_NUM_THREADS=1)
endif()
if(GPUCHECK_BUILD_EXAMPLES AND checked)
  file(GLOB mistakes CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/examples/mistakes/*.c*")
  foreach(source IN LISTS mistakes)
    cmake_path(GET source STEM mistake)
    gpucheck_fault_test(nn.mistake.${mistake} "${source}" ${mistake})
  endforeach()
  set_tests_properties(nn.mistake.data_set_per_epoch PROPERTIES RUN_SERIAL ON)  # It fills the GPU.
endif()
if(GPUCHECK_BUILD_EXAMPLES)
  add_test(NAME nn.tables COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/tables_test.py" $<TARGET_FILE:tabular>)
endif()
