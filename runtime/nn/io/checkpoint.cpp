// The names and keys here are a file format: see docs/data.md before changing any.
#include "gpucheck/nn/checkpoint.hpp"

#include <fmt/core.h>

#include <charconv>

#include "core/network.hpp"
#include "gpucheck/copy.hpp"
#include "io/safetensors.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace {

using detail::in_quotes;

constexpr std::string_view kReserved = "gpucheck.";
constexpr std::string_view kOptimizerState = "optimizer.";
constexpr const char* kVersionKey = "gpucheck.version";
constexpr const char* kModelKey = "gpucheck.model";
constexpr const char* kSeedKey = "gpucheck.seed";
constexpr const char* kStepsKey = "gpucheck.steps";
constexpr const char* kEpochsKey = "gpucheck.epochs";
constexpr const char* kCursorKey = "gpucheck.cursor";
constexpr const char* kVersion = "1";

Metadata without_reserved(Metadata metadata) {
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with(kReserved); });
  return metadata;
}

uint64_t number_at(Metadata& metadata, const char* key, uint64_t most, const std::string& path) {
  const std::string& text = metadata[key];
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size() && value <= most) return value;
  throw detail::file_error("{}: its {} is {}, which is not a count.", path, key, in_quotes(text));
}

void require_same_model(detail::Network& network, Metadata& metadata, const std::string& path) {
  constexpr size_t kLongestShown = 500;
  if (metadata[kVersionKey] != kVersion) {
    throw detail::file_error("{}: it is a checkpoint of version {}, but this gpucheck reads version {}. Upgrade it.",
                             path, in_quotes(metadata[kVersionKey]), kVersion);
  }
  if (metadata[kModelKey] == network.architecture()) return;
  throw detail::file_error("{}: it is a checkpoint of another model. It holds {}, but this model is {}.", path,
                           in_quotes(metadata[kModelKey], kLongestShown),
                           in_quotes(network.architecture(), kLongestShown));
}

// The parameters and the layers' states: what PyTorch calls a state_dict.
std::vector<std::pair<std::string, Tensor*>> tensors_of_layers(detail::Network& network) {
  std::vector<std::pair<std::string, Tensor*>> all;
  for (Parameter& parameter : network.parameters()) all.emplace_back(parameter.name, &parameter.value);
  for (detail::LayerState& state : network.layer_states()) all.emplace_back(state.name, &state.value);
  return all;
}

// Pairs each tensor of the layers with its saved values, and leaves only the optimizer's state in `tensors`.
std::vector<std::pair<Tensor*, Tensor>> take_for_layers(detail::Network& network,
                                                        std::map<std::string, Tensor>& tensors,
                                                        const std::string& path) {
  std::vector<std::pair<Tensor*, Tensor>> values;
  for (const auto& [name, own] : tensors_of_layers(network)) {
    auto found = tensors.extract(name);
    if (!found) throw detail::file_error("{}: it is of another model: it has no {}.", path, name);
    const Tensor& saved = values.emplace_back(own, std::move(found.mapped())).second;
    if (saved.shape() == own->shape() && saved.type() == own->type()) continue;
    throw detail::file_error("{}: it is of another model: its {} is {} {}, but this model's is {} {}.", path, name,
                             to_string(saved.type()), to_string(saved.shape()), to_string(own->type()),
                             to_string(own->shape()));
  }
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(kOptimizerState)) continue;
    throw detail::file_error("{}: it is of another model: this one has no {}.", path, in_quotes(name));
  }
  return values;
}

}  // namespace

void save_checkpoint(const Sequential& model, const std::string& path, const Metadata& metadata) {
  Metadata all = without_reserved(metadata);
  if (all.size() != metadata.size()) {
    throw detail::file_error("{}: cannot be saved: metadata keys that begin with {} are reserved.", path, kReserved);
  }
  detail::Network& network = model.network();
  all.emplace(kVersionKey, kVersion);
  all[kModelKey] = network.architecture();
  all[kSeedKey] = std::to_string(network.seed());
  all[kStepsKey] = std::to_string(network.progress().steps);
  all[kEpochsKey] = std::to_string(network.progress().epochs);
  all[kCursorKey] = std::to_string(network.progress().cursor);

  std::map<std::string, const Tensor*> tensors;
  for (const auto& [name, tensor] : tensors_of_layers(network)) tensors[name] = tensor;
  for (const auto& [name, tensor] : network.states()) tensors[name] = &tensor;
  detail::write_safetensors(path, tensors, all);
}

Metadata load_checkpoint(Sequential& model, const std::string& path) {
  detail::Network& network = model.network();
  auto [tensors, metadata] = detail::read_safetensors(path);
  uint64_t seed = network.seed();
  detail::Progress progress;
  if (metadata.contains(kVersionKey)) {
    require_same_model(network, metadata, path);
    seed = number_at(metadata, kSeedKey, UINT64_MAX, path);
    for (const auto& [key, field] : {std::pair{kStepsKey, &progress.steps}, std::pair{kEpochsKey, &progress.epochs},
                                     std::pair{kCursorKey, &progress.cursor}}) {
      *field = static_cast<int64_t>(number_at(metadata, key, INT64_MAX / 2, path));
    }
  }
  const auto values = take_for_layers(network, tensors, path);
  for (auto& [name, tensor] : tensors) tensor = tensor.to(network.stream());

  // Nothing from here on can be refused.
  for (const auto& [own, saved] : values) upload(own->bytes(), detail::host_bytes(saved), network.stream());
  network.restore(std::move(tensors), seed, progress);
  return without_reserved(std::move(metadata));
}

Metadata read_checkpoint_metadata(const std::string& path) {
  return without_reserved(detail::read_safetensors(path).metadata);
}

}  // namespace gpucheck::nn
