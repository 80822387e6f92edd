# Other languages and libraries, on the stand-in driver.
find_program(GPUCHECK_TEST_JULIA julia DOC "The Julia to test with")
add_test(NAME hooks.julia COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/julia_test.py"
  $<TARGET_FILE:gpucheck_command> $<TARGET_FILE:hooks_driver> "${GPUCHECK_TEST_JULIA}")
set_tests_properties(hooks.julia PROPERTIES SKIP_RETURN_CODE 77)
