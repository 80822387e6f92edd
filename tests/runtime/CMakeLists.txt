find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Registers a command once for each backend. Without a GPU the second is reported as skipped.
function(gpucheck_test_on_each_device name)
  foreach(device cpu cuda)
    add_test(NAME ${name}.${device} COMMAND ${ARGN})
    set_tests_properties(${name}.${device} PROPERTIES
      ENVIRONMENT "GPUCHECK_TEST_DEVICE=${device};OPENBLAS_NUM_THREADS=1")
  endforeach()
  set_tests_properties(${name}.cuda PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "there is no GPU")
endfunction()

add_executable(runtime_tests contract_test.cpp)
gpucheck_kernel_sources(runtime_tests kernels.cu)
target_link_libraries(runtime_tests PRIVATE gpucheck::runtime gpucheck_test_main)
gpucheck_test_on_each_device(runtime.contract runtime_tests)
