# Installed as a CMakeLists.txt. It builds the runtime and the training core for a project that found gpucheck.
cmake_minimum_required(VERSION 3.25)
project(gpucheck_runtime LANGUAGES C CXX)

include(cmake/Settings.cmake)
include(cmake/Cuda.cmake)
add_subdirectory(runtime)
