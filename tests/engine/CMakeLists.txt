find_package(Python3 REQUIRED COMPONENTS Interpreter)

# One program for each door: the command preloads the engine into the first, and the second links it.
add_executable(plain_subject subject.c)
add_executable(linked_subject subject.c)
target_link_libraries(plain_subject PRIVATE gpucheck::api Threads::Threads)
target_link_libraries(linked_subject PRIVATE gpucheck::sanitizer Threads::Threads)
foreach(subject plain_subject linked_subject)
  target_compile_options(${subject} PRIVATE -O0 -g)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_test.cpp)
list(REMOVE_ITEM sources cubin_test.cpp)
add_executable(engine_tests ${sources})
target_link_libraries(engine_tests PRIVATE gpucheck_core gpucheck_test_main)
target_compile_definitions(engine_tests PRIVATE
  COMMAND_PATH="$<TARGET_FILE:gpucheck_command>"
  ENGINE_PATH="$<TARGET_FILE:gpucheck_engine>"
  PLAIN_PATH="$<TARGET_FILE:plain_subject>"
  LINKED_PATH="$<TARGET_FILE:linked_subject>"
  PYTHON_PATH="${Python3_EXECUTABLE}")
if(GPUCHECK_HAVE_CUDA)
  set(cubins "")
  macro(add_test_cubin source variant)
    add_custom_command(OUTPUT ${source}_${variant}.cubin DEPENDS ${source}.cu
      COMMAND "${CMAKE_CUDA_COMPILER}" -cubin ${ARGN} "${CMAKE_CURRENT_SOURCE_DIR}/${source}.cu"
              -o ${source}_${variant}.cubin)
    list(APPEND cubins ${source}_${variant}.cubin)
  endmacro()
  add_test_cubin(children 90 -arch=sm_90 -rdc=true)
  foreach(architecture 75 80 90 100 120)
    add_test_cubin(atomics ${architecture} -arch=sm_${architecture})
    add_test_cubin(waits ${architecture} -arch=sm_${architecture})
    add_test_cubin(stacks ${architecture} -arch=sm_${architecture})
  endforeach()
  foreach(architecture 75 80 90a 100a 120)
    add_test_cubin(insides ${architecture} -arch=sm_${architecture})
  endforeach()
  add_test_cubin(arrays 80 -arch=sm_80 -G)
  add_test_cubin(arrays 90 -arch=sm_90 -G)
  add_test_cubin(stacks debug -arch=sm_90 -G)
  add_test_cubin(waits debug -arch=sm_90 -G)
  add_custom_target(test_cubins DEPENDS ${cubins})
  add_dependencies(engine_tests test_cubins)
  target_sources(engine_tests PRIVATE cubin_test.cpp)
  target_compile_definitions(engine_tests PRIVATE CUBIN_DIR="${CMAKE_CURRENT_BINARY_DIR}")
endif()
add_dependencies(engine_tests gpucheck_command plain_subject linked_subject)
set_target_properties(engine_tests PROPERTIES UNITY_BUILD ON)
set_target_properties(engine_tests plain_subject linked_subject PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

foreach(group core memory copies launches libraries errors races advice process products switches sleep threads)
  add_test(NAME engine.${group} COMMAND engine_tests "[${group}]")
  set_tests_properties(engine.${group} PROPERTIES TIMEOUT 300)
endforeach()
