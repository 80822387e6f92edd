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

# Checks a program against what its source says of itself; see check_fault.py.
function(gpucheck_fault_test name source target)
  add_test(NAME ${name} COMMAND Python3::Interpreter "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_fault.py"
    $<TARGET_FILE:gpucheck_command> "${source}" $<TARGET_FILE:${target}>)
endfunction()

if(GPUCHECK_CHECKS AND TARGET gpucheck::sanitizer)
  file(GLOB faults CONFIGURE_DEPENDS faults/*.cpp)
  foreach(source IN LISTS faults)
    cmake_path(GET source STEM fault)
    add_executable(runtime_fault_${fault} "${source}")
    target_link_libraries(runtime_fault_${fault} PRIVATE gpucheck::runtime)
    gpucheck_fault_test(runtime.fault.${fault} "${source}" runtime_fault_${fault})
  endforeach()
  add_test(NAME runtime.contract.checked COMMAND gpucheck_command --fail-on warning $<TARGET_FILE:runtime_tests> ~[no-engine])
endif()
