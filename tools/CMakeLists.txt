add_subdirectory(gpucheck)
