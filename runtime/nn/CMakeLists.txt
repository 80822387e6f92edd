find_package(ZLIB REQUIRED)

add_library(gpucheck_nn STATIC
  core/builder.cpp core/chain.cpp core/dataset.cpp core/losses.cpp core/nan_watch.cpp core/network.cpp
  core/sequential.cpp core/tensor.cpp core/value_range.cpp
  layers/attention.cpp layers/attention_core.cpp layers/batch_norm.cpp layers/conv2d.cpp layers/convolution_run.cpp
  layers/dense.cpp layers/embedding.cpp layers/layer_norm.cpp layers/masking.cpp layers/max_pool2d.cpp
  layers/recurrent.cpp layers/requirements.cpp layers/residual.cpp layers/sandwich.cpp layers/stateless.cpp
  layers/transformer_block.cpp layers/window.cpp
  train/batch.cpp train/evaluate.cpp train/host_feed.cpp train/parity.cpp train/progress_line.cpp train/trainer.cpp
  train/updater.cpp
  io/atomic_file.cpp io/cell.cpp io/checkpoint.cpp io/column_index.cpp io/column_numbers.cpp io/csv.cpp
  io/csv_layout.cpp io/csv_output.cpp io/csv_records.cpp io/decimal_marks.cpp io/encoding_json.cpp io/idx.cpp
  io/input_file.cpp io/letor.cpp io/prepare_table.cpp io/quantity.cpp io/ranking.cpp io/spelling.cpp
  io/safetensors.cpp io/table_encoder.cpp io/text.cpp io/text_file.cpp)
gpucheck_unite_folders(gpucheck_nn core io layers train)
add_library(gpucheck::nn ALIAS gpucheck_nn)
gpucheck_kernel_sources(gpucheck_nn ops/ops.cu)
if(GPUCHECK_HAVE_CUDA)
  gpucheck_kernel_sources(gpucheck_nn tiles/tiles.cu pixels/pixels.cu)
  target_sources(gpucheck_nn PRIVATE tiles/cudnn.cpp)
  target_link_libraries(gpucheck_nn PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  # Its instructions exist on Hopper alone, and it runs only there.
  add_library(gpucheck_nn_hopper OBJECT)
  gpucheck_kernel_sources(gpucheck_nn_hopper tiles/gelu_product.cu)
  set_target_properties(gpucheck_nn_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_include_directories(gpucheck_nn_hopper PRIVATE . include)
  target_link_libraries(gpucheck_nn_hopper PRIVATE gpucheck::runtime)
  target_sources(gpucheck_nn PRIVATE $<TARGET_OBJECTS:gpucheck_nn_hopper>)
else()
  target_sources(gpucheck_nn PRIVATE tiles/absent.cpp pixels/absent.cpp)
endif()
target_include_directories(gpucheck_nn PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" PRIVATE .)
target_link_libraries(gpucheck_nn PUBLIC gpucheck::runtime PRIVATE fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)

# The CPU device runs these loops, and at -O2 GCC vectorizes them only with these.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(vectorize -fno-math-errno -fno-trapping-math -funswitch-loops -fvect-cost-model=dynamic)
  list(TRANSFORM vectorize PREPEND "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>")
  set_source_files_properties(ops/ops.cu PROPERTIES COMPILE_OPTIONS "${vectorize}")
endif()
include(io/utf8proc.cmake)
target_link_libraries(gpucheck_nn PRIVATE gpucheck_utf8proc)
