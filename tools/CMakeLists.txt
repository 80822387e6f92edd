add_subdirectory(gpucheck)
add_subdirectory(bench/nn)
