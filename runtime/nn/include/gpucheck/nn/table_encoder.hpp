// Turns a table's rows into a model's inputs and targets, and its outputs back into the table's terms.
#pragma once

#include "gpucheck/nn/csv.hpp"
#include "gpucheck/nn/dataset.hpp"

namespace gpucheck::nn {
namespace detail {
struct Encoding;
}

// A number is standardized, and a missing one becomes the mean. Text becomes one input for each value seen in training,
// and a missing or new value sets none of them.
class TableEncoder {
 public:
  explicit TableEncoder(std::shared_ptr<const detail::Encoding> encoding) : encoding_(std::move(encoding)) {}
  static TableEncoder from_json(const std::string& text);
  std::string to_json() const;

  size_t input_count() const;
  size_t output_count() const;
  // Whether the target is a class, for SoftmaxCrossEntropy, or a number, for MeanSquaredError.
  bool classifies() const;
  // The names of the input columns that are read as labels and not as numbers.
  std::vector<std::string> label_columns() const;

  // On the host. Columns are found by name, and others are ignored.
  Tensor encode(const Table& table) const;
  // A label or a number for each row of a model's outputs.
  std::vector<std::string> decode(const Tensor& outputs) const;

 private:
  std::shared_ptr<const detail::Encoding> encoding_;
};

struct TableOptions {
  enum class Task { automatic, classify, regress };

  std::string target;
  std::vector<std::string> ignore;
  // Automatic means classes for text and for up to 20 different whole numbers.
  Task task = Task::automatic;
  double validation_share = 0.2;
  uint64_t seed = 0;
};

struct TableData {
  TableEncoder encoder;  // fitted to the training rows
  Dataset training;
  std::optional<Dataset> validation;
  size_t rows_without_target;  // left out
};

TableData prepare_table(const Table& table, const TableOptions& options);

}  // namespace gpucheck::nn
