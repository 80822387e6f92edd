include("${CMAKE_CURRENT_LIST_DIR}/utf8proc.cmake")
target_link_libraries(gpucheck_nn PRIVATE gpucheck_utf8proc)
