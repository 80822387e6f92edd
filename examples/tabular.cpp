// Takes your own CSV file to predictions.
//
//   tabular houses.csv --target price         trains, and saves model.safetensors
//   tabular new_houses.csv > prices.csv       loads it, and predicts
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>

#include <gpucheck/nn.hpp>
#include <gpucheck/nn/csv_output.hpp>

#include "common/command_line.hpp"

using namespace gpucheck;

namespace {

constexpr const char* kEncodingKey = "table_encoding";

struct Settings {
  std::string file;
  std::string model = "model.safetensors";
  std::string device = "auto";
  nn::CsvOptions csv;
  nn::TableOptions table;
  bool classify = false;
  bool regress = false;
  size_t epochs = 50;
  size_t batch = 32;
};

nn::Sequential build(const nn::TableEncoder& encoder, const Settings& settings) {
  nn::Sequential model({encoder.input_count()}, Stream(Device::named(settings.device)), settings.table.seed);
  model.add(nn::Dense(encoder.input_count(), 64)).add(nn::ReLU()).add(nn::Dropout(0.1F));
  model.add(nn::Dense(64, encoder.output_count()));
  return model;
}

void print(const char* rows, const nn::Metrics& metrics) {
  std::printf("  %s loss %.4f", rows, metrics.loss);
  if (metrics.accuracy) std::printf(", accuracy %.1f%%", 100 * *metrics.accuracy);
}

template <class Loss>
void fit(nn::Sequential& model, const nn::TableData& data, const Settings& settings) {
  const auto validation = data.validation ? std::optional(data.validation->to(model.stream())) : std::nullopt;
  nn::Trainer trainer(model, Loss(), nn::Adam{0.003}, data.training.to(model.stream()), {.batch = settings.batch});
  for (size_t epoch = 1; epoch <= settings.epochs; ++epoch) {
    const nn::Metrics seen = trainer.epoch();
    if (!std::isfinite(seen.loss)) throw Error("training diverged, so nothing was saved.");
    if (epoch % 10 != 0 && epoch != settings.epochs) continue;
    std::printf("epoch %3zu/%zu", epoch, settings.epochs);
    print("training", seen);
    if (validation) print("validation", nn::evaluate(model, Loss(), *validation));
    std::puts("");
  }
}

// Before training, so that neither the work nor some other file is lost.
void require_replaceable(const std::filesystem::path& model) {
  if (access(absolute(model).parent_path().c_str(), W_OK) != 0) throw Error(model.string() + " cannot be written.");
  try {
    if (exists(model)) nn::read_checkpoint_metadata(model);
  } catch (const Error&) {
    throw Error(model.string() + " exists and is not a model. Give --model another name, or delete it.");
  }
}

// Such a row may be one of units, written as dashes.
void warn_of_first_row(const nn::Table& table, const char* complaint, const std::function<bool(size_t)>& says_nothing) {
  size_t row = 0;
  while (row < table.lines.size() && !says_nothing(row)) ++row;
  if (row == table.lines.size()) return;
  std::fprintf(stderr, "warning: %s:%zu: %s\n", nn::escape_controls(table.path).c_str(), table.lines[row], complaint);
}

// They teach nothing, and the model would ask for them in every later file.
void ignore_constant_columns(const nn::Table& table, nn::TableOptions& options) {
  const nn::Table::Column& target = table.column(options.target);
  for (const nn::Table::Column& column : table.columns) {
    if (&column == &target || std::ranges::adjacent_find(column.cells, std::not_equal_to()) != column.cells.end())
      continue;
    std::fprintf(stderr, "note: column \"%s\" is the same in every row, so it is ignored.\n",
                 nn::escape_controls(column.name).c_str());
    options.ignore.push_back(column.name);
  }
}

nn::TableData read_training_rows(Settings settings) {
  const nn::Table table = nn::read_csv(settings.file, settings.csv);
  warn_of_first_row(table, "every value is missing, so the row is left out.", [&](size_t row) {
    return std::ranges::all_of(table.columns, [&](const auto& column) { return column.cells[row].empty(); });
  });
  ignore_constant_columns(table, settings.table);
  return nn::prepare_table(table, settings.table);
}

void train(Settings settings) {
  require_replaceable(settings.model);
  if (settings.classify && settings.regress) throw Error("give --classify or --regress, not both.");
  if (settings.classify) settings.table.task = nn::TableOptions::Task::classify;
  if (settings.regress) settings.table.task = nn::TableOptions::Task::regress;
  const nn::TableData data = read_training_rows(settings);
  nn::Sequential model = build(data.encoder, settings);
  std::printf("device: %s\n", model.device().description().c_str());
  std::printf("%zu training rows, %zu validation rows, %zu left out for lack of a target; %zu inputs\n",
              data.training.size(), data.validation ? data.validation->size() : 0, data.rows_without_target,
              data.encoder.input_count());
  for (const std::string& name : data.encoder.label_columns()) {
    std::printf("column \"%s\" is read as labels\n", nn::escape_controls(name).c_str());
  }
  std::puts("a missing number counts as its column's mean, and a missing label as none of them");
  if (data.encoder.classifies()) {
    std::printf("column \"%s\" is read as labels: predicting one of %zu classes\n",
                nn::escape_controls(settings.table.target).c_str(), data.encoder.output_count());
    fit<nn::SoftmaxCrossEntropy>(model, data, settings);
  } else {
    std::puts("predicting a number; always guessing the mean would give a loss of 1");
    fit<nn::MeanSquaredError>(model, data, settings);
  }
  nn::save_checkpoint(model, settings.model, {{kEncodingKey, data.encoder.to_json()}});
  std::printf("saved %s\n", nn::escape_controls(settings.model).c_str());
}

void predict(const Settings& settings) {
  nn::Metadata metadata = nn::read_checkpoint_metadata(settings.model);
  if (!metadata.contains(kEncodingKey)) throw Error(settings.model + " was not saved by tabular. Train with --target.");
  const auto encoder = nn::TableEncoder::from_json(metadata[kEncodingKey]);
  nn::Sequential model = build(encoder, settings);
  nn::load_checkpoint(model, settings.model);

  const nn::TableWithGaps rows = nn::read_csv_with_gaps(settings.file, settings.csv);
  const nn::Tensor inputs = encoder.encode(rows.table);
  const std::vector<float> values = inputs.values<float>();
  const size_t width = encoder.input_count();
  warn_of_first_row(rows.table, "every value that the model uses is missing, new to it, or exactly the mean.",
                    [&](size_t row) {
                      return std::ranges::all_of(std::span(values).subspan(row * width, width),
                                                 [](float value) { return value == 0; });
                    });
  const std::string text = rows.column_as_csv("prediction", encoder.decode(model.predict(inputs.to(model.stream()))));
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    throw Error("the predictions could not all be written.");
}

void run(const Settings& settings) try {
  settings.table.target.empty() ? predict(settings) : train(settings);
} catch (const std::runtime_error& error) {
  throw Error(nn::escape_controls(error.what()));  // It may quote the name of a file.
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  return run_example(argc, argv, "With --target, trains on a CSV file. Without, prints a prediction for each row.",
                     {{"FILE", &settings.file, "A table with a row of column names"},
                      {"--target", &settings.table.target, "The column to learn"},
                      {"--model", &settings.model, "Where the model is saved or loaded"},
                      {"--ignore", &settings.table.ignore, "A column not to learn from; may be repeated"},
                      {"--classify", &settings.classify, "The target's numbers are classes"},
                      {"--regress", &settings.regress, "The target's numbers are amounts"},
                      {"--validation", &settings.table.validation_share, "The share of rows kept out of training"},
                      {"--separator", &settings.csv.separator, "Between fields, if the file leaves it open"},
                      {"--decimal-mark", &settings.csv.decimal_mark, "A point or a comma, likewise"},
                      {"--device", &settings.device, "auto, cpu, cuda or cuda:N"},
                      {"--epochs", &settings.epochs, "Passes over the rows"},
                      {"--batch", &settings.batch, "Rows in a step"},
                      {"--seed", &settings.table.seed, "Decides the split, the weights and the shuffling"}},
                     [&] { run(settings); });
}
