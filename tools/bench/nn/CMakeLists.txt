add_executable(nn_bench nn_bench.cpp)
target_link_libraries(nn_bench PRIVATE gpucheck::nn)
