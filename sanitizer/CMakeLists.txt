add_library(gpucheck_api INTERFACE)
add_library(gpucheck::api ALIAS gpucheck_api)
target_include_directories(gpucheck_api INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(gpucheck_api INTERFACE ${CMAKE_DL_LIBS})

# The tables of checks, counters and options, which the engine and the command share.
add_library(gpucheck_tables STATIC protocol/fmt_definitions.cpp protocol/options.cpp)
target_include_directories(gpucheck_tables PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(gpucheck_tables SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

include(engine.cmake)
