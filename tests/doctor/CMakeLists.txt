find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_library(stand_in_driver MODULE stand_in_driver.c)
target_link_options(stand_in_driver PRIVATE LINKER:-Bsymbolic)

set(doctor "${PROJECT_SOURCE_DIR}/tools/gpucheck/doctor")
add_executable(doctor_tests diagnosis_test.cpp "${doctor}/device_code.cpp" "${doctor}/diagnosis.cpp")
target_include_directories(doctor_tests PRIVATE "${doctor}" "${doctor}/..")
target_link_libraries(doctor_tests PRIVATE gpucheck_tables gpucheck_test_main)
set_target_properties(doctor_tests PROPERTIES UNITY_BUILD ON)
add_test(NAME doctor.diagnosis COMMAND doctor_tests)

set(nvcc "")
if(GPUCHECK_HAVE_CUDA)
  set(nvcc "${CMAKE_CUDA_COMPILER}")
endif()
add_test(NAME doctor.command COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/doctor_test.py"
  $<TARGET_FILE:gpucheck_command> $<TARGET_FILE:stand_in_driver> "${CMAKE_C_COMPILER}" "${nvcc}")
