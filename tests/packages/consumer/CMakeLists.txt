# A user's project. It fetches gpucheck if it is given a repository, and otherwise finds an installed one.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(gpucheck GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
  FetchContent_MakeAvailable(gpucheck)
else()
  find_package(gpucheck 0.1 REQUIRED ${COMPONENTS})
  find_package(gpucheck REQUIRED ${COMPONENTS})  # as another part of a large project would
endif()

add_executable(plain plain.c)
target_link_libraries(plain PRIVATE gpucheck::sanitizer)
enable_testing()
add_test(NAME plain COMMAND gpucheck::command --fail-on never $<TARGET_FILE:plain>)

if(TARGET gpucheck::runtime)
  add_executable(kernel)
  gpucheck_kernel_sources(kernel kernel.cu)
  target_link_libraries(kernel PRIVATE gpucheck::runtime)

  add_executable(model model.cpp)
  target_link_libraries(model PRIVATE gpucheck::nn gpucheck::sanitizer)
endif()
