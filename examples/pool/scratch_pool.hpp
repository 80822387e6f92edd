// A pool of our own, which tells gpucheck about each block with two calls. Without gpucheck they do nothing.
#pragma once

#include <gpucheck/gpucheck.h>

#include <stdexcept>
#include <vector>

#include <gpucheck/runtime.hpp>

// Equal blocks cut from one allocation, for use on one stream.
class ScratchPool {
 public:
  ScratchPool(size_t blocks, size_t block_size, const gpucheck::Stream& stream)
      : arena_(gpucheck::Buffer<float>::uninitialized(blocks * block_size, stream)),
        block_size_(block_size),
        stream_(stream.native()) {
    for (size_t i = 0; i < blocks; ++i) spare_.push_back(arena_.data() + i * block_size);
  }

  gpucheck::View<float> take(size_t size) {
    if (spare_.empty() || size > block_size_) throw std::length_error("the pool has no such block");
    float* block = spare_.back();
    spare_.pop_back();
    gpucheck_block_allocated(block, size * sizeof(float), stream_);  // the size that was asked for, not the block's
    return {arena_.device(), block, size};
  }

  void give_back(gpucheck::View<float> block) {
    gpucheck_block_freed(block.data(), stream_);
    spare_.push_back(block.data());
  }

 private:
  gpucheck::Buffer<float> arena_;
  size_t block_size_;
  void* stream_;
  std::vector<float*> spare_;
};
