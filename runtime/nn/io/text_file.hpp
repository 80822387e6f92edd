// Reads a text file however it was saved.
#pragma once

#include <string>

namespace gpucheck::nn::detail {

// UTF-8 with \n line ends and no byte-order mark, from UTF-8, UTF-16 or Windows-1252, plain or gzip.
// Throws, naming the line, at a NUL or where the encodings are mixed.
std::string read_text_file(const std::string& path, size_t most_mib);

}  // namespace gpucheck::nn::detail
