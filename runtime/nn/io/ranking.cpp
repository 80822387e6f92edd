// Lays a ranking out as padded lists, and reads scores back from that layout.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "gpucheck/nn/letor.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace {

// Where each query begins among the slots of the lists; then the number of slots.
std::vector<size_t> first_slots(const Ranking& ranking, size_t length) {
  std::vector<size_t> slots{0};
  for (size_t query = 0; query + 1 < ranking.query_starts.size(); ++query) {
    const size_t documents = ranking.query_starts[query + 1] - ranking.query_starts[query];
    slots.push_back(slots.back() + (documents + length - 1) / length * length);
  }
  return slots;
}

void scale_columns(std::span<float> rows, size_t width) {
  std::vector<float> lowest(rows.data(), rows.data() + width);
  std::vector<float> highest = lowest;
  for (size_t i = 0; i < rows.size(); ++i) {
    lowest[i % width] = std::min(lowest[i % width], rows[i]);
    highest[i % width] = std::max(highest[i % width], rows[i]);
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const double range = double{highest[i % width]} - lowest[i % width];
    rows[i] = range == 0 ? 0 : static_cast<float>((double{rows[i]} - lowest[i % width]) / range);
  }
}

// Equal scores share the mean of their gains, so the order of the file cannot flatter a model.
double dcg(std::span<const float> relevance, std::span<const float> scores, size_t k) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{}, [&](size_t document) { return scores[document]; });
  double sum = 0;
  for (size_t begin = 0, end = 0; begin < std::min(k, order.size()); begin = end) {
    double gain = 0;
    for (; end < order.size() && scores[order[end]] == scores[order[begin]]; ++end) {
      gain += std::exp2(double{relevance[order[end]]}) - 1;
    }
    for (size_t rank = begin; rank < std::min(end, k); ++rank) {
      sum += gain / static_cast<double>(end - begin) / std::log2(static_cast<double>(rank + 2));
    }
  }
  return sum;
}

}  // namespace

Dataset to_lists(const Ranking& ranking, size_t length) {
  constexpr size_t kLongest = 65536;
  if (length < 2 || length > kLongest) {
    throw Error(fmt::format("the list length is {}, but it must be from 2 to {}.", length, kLongest));
  }
  const std::vector<size_t> slots = first_slots(ranking, length);
  const size_t width = ranking.width;
  std::vector<float> inputs(slots.back() * width);
  std::vector<float> targets(slots.back(), -1);
  for (size_t query = 0; query + 1 < slots.size(); ++query) {
    const size_t first = ranking.query_starts[query];
    const size_t documents = ranking.query_starts[query + 1] - first;
    const std::span<float> rows(&inputs[slots[query] * width], documents * width);
    std::copy_n(&ranking.features[first * width], rows.size(), rows.begin());
    std::copy_n(&ranking.relevance[first], documents, &targets[slots[query]]);
    scale_columns(rows, width);
  }
  const size_t lists = slots.back() / length;
  return {Tensor::on_host({lists, length, width}, inputs), Tensor::on_host({lists, length}, targets),
          escape_controls(ranking.path)};
}

double ndcg(const Ranking& ranking, const Tensor& scores, size_t k) {
  const size_t length = scores.shape().size() < 2 ? 1 : std::max<size_t>(scores.shape()[1], 1);
  const std::vector<size_t> slots = first_slots(ranking, length);
  if (scores.size() != slots.back()) {
    throw detail::file_error("ndcg: the scores are {}, but {} makes {} lists of {}.", to_string(scores.shape()),
                             ranking.path, slots.back() / length, length);
  }
  if (k == 0) throw Error("ndcg: k is 0, but it must be at least 1.");
  const std::vector<float> all = scores.values<float>();
  if (std::ranges::any_of(all, [](float score) { return std::isnan(score); })) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  double sum = 0;
  double judged = 0;
  for (size_t query = 0; query + 1 < slots.size(); ++query) {
    const size_t first = ranking.query_starts[query];
    const auto relevance = std::span(ranking.relevance).subspan(first, ranking.query_starts[query + 1] - first);
    const double ideal = dcg(relevance, relevance, k);
    if (ideal == 0) continue;
    sum += dcg(relevance, std::span(all).subspan(slots[query], relevance.size()), k) / ideal;
    ++judged;
  }
  if (judged == 0) throw detail::file_error("{}: no document is relevant, so NDCG has no meaning.", ranking.path);
  return sum / judged;
}

}  // namespace gpucheck::nn
