find_package(Catch2 REQUIRED)

# Tests spend their time compiling, not running.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0;-g1>")

add_library(gpucheck_test_main STATIC catch_main.cpp)
target_include_directories(gpucheck_test_main PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_link_libraries(gpucheck_test_main PUBLIC Catch2::Catch2WithMain)
else()
  target_link_libraries(gpucheck_test_main PUBLIC Catch2::Catch2)
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME layers COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/layers_test.py")

add_subdirectory(engine)
add_subdirectory(command)
add_subdirectory(runtime)
add_subdirectory(nn)
add_subdirectory(gpu)
add_subdirectory(python)
add_subdirectory(doctor)
add_subdirectory(released)
add_subdirectory(robustness)
if(GPUCHECK_HAVE_CUDA)
  add_subdirectory(hooks)
endif()
add_subdirectory(sanitized)

add_test(NAME other_processor COMMAND "${CMAKE_COMMAND}" --fresh -S "${PROJECT_SOURCE_DIR}" -G "${CMAKE_GENERATOR}"
  -B "${CMAKE_CURRENT_BINARY_DIR}/other_processor" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64)
set_tests_properties(other_processor PROPERTIES PASS_REGULAR_EXPRESSION "needs x86-64, not aarch64")
