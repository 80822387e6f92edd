// Lines of the form: RELEVANCE qid:QUERY FEATURE:VALUE ... # comment
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "gpucheck/nn/letor.hpp"
#include "io/text.hpp"
#include "io/text_file.hpp"

namespace gpucheck::nn {
namespace {

using detail::file_error;
using detail::in_quotes;

constexpr size_t kMostLetorMiB = 4096;
constexpr size_t kMostFeatures = 65536;
constexpr size_t kMostLetorValues = size_t{1} << 31;
constexpr float kHighestRelevance = 100;

struct Document {
  float relevance;
  std::string_view query;
  std::vector<std::pair<uint32_t, float>> features;
};

std::string_view take_word(std::string_view& line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(word.size());
  return word;
}

float parse_value(std::string_view text, const char* what) {
  const std::optional<double> value = detail::parse_number(text);
  if (value && std::abs(*value) <= std::numeric_limits<float>::max()) return static_cast<float>(*value);
  throw Error(fmt::format("{} {} is not a finite number.{}", what, in_quotes(text),
                          text.find(',') == std::string_view::npos ? "" : " Write decimals with a point."));
}

std::pair<uint32_t, float> parse_feature(std::string_view word, size_t width) {
  const size_t colon = word.find(':');
  uint32_t index = 0;
  const char* const last = word.data() + std::min(colon, word.size());
  const auto [end, error] = std::from_chars(word.data(), last, index);
  if (colon == std::string_view::npos || error != std::errc{} || end != last) {
    throw Error(fmt::format("{} is not FEATURE:VALUE, such as 3:0.5.", in_quotes(word)));
  }
  if (index >= width) throw Error(fmt::format("feature {} is past the last one allowed, {}.", index, width - 1));
  return {index, parse_value(word.substr(colon + 1), "the value")};
}

Document parse_document(std::string_view line, size_t width) {
  Document document{parse_value(take_word(line), "the relevance"), take_word(line), {}};
  if (document.relevance < 0 || document.relevance > kHighestRelevance) {
    throw Error(
        fmt::format("the relevance is {}, but it must be from 0 to {}.", document.relevance, kHighestRelevance));
  }
  if (!document.query.starts_with("qid:") || document.query == "qid:") {
    throw Error(fmt::format("qid:QUERY must follow the relevance, but {} does.", in_quotes(document.query)));
  }
  for (std::string_view word = take_word(line); !word.empty(); word = take_word(line)) {
    document.features.push_back(parse_feature(word, width));
  }
  std::ranges::sort(document.features);
  const auto twice = std::ranges::adjacent_find(document.features, {}, &std::pair<uint32_t, float>::first);
  if (twice != document.features.end()) throw Error(fmt::format("feature {} is given twice.", twice->first));
  return document;
}

// In the order in which the queries first appear.
std::vector<std::vector<Document>> parse_queries(std::string_view text, const std::string& path, size_t width) {
  std::vector<std::vector<Document>> queries;
  std::unordered_map<std::string_view, size_t> numbers;
  for (size_t line_number = 1; !text.empty(); ++line_number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line = detail::trimmed(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    try {
      Document document = parse_document(line, width);
      const auto [entry, is_new] = numbers.try_emplace(document.query, queries.size());
      if (is_new) queries.emplace_back();
      queries[entry->second].push_back(std::move(document));
    } catch (const Error& error) {
      throw file_error("{}:{}: {}", path, line_number, error.what());
    }
  }
  return queries;
}

}  // namespace

Ranking read_letor(const std::string& path, size_t width) {
  if (width > kMostFeatures) throw file_error("{}: {} features is past the limit.", path, width);
  const std::string text = detail::read_text_file(path, kMostLetorMiB);
  const auto queries = parse_queries(text, path, width == 0 ? kMostFeatures : width);

  Ranking ranking{path, width, {}, {}, {0}};
  for (const auto& query : queries) {
    for (const Document& document : query) {
      ranking.relevance.push_back(document.relevance);
      if (!document.features.empty())
        ranking.width = std::max<size_t>(ranking.width, document.features.back().first + 1);
    }
    ranking.query_starts.push_back(ranking.relevance.size());
  }
  const size_t values = ranking.relevance.size() * ranking.width;
  if (values == 0) throw file_error("{}: it is empty: no line has a document with features.", path);
  if (values > kMostLetorValues) {
    throw file_error("{}: {} documents of {} features are past the limit of {} values.", path, ranking.relevance.size(),
                     ranking.width, kMostLetorValues);
  }
  ranking.features.resize(values);
  float* row = ranking.features.data();
  for (const auto& query : queries) {
    for (const Document& document : query) {
      for (const auto& [index, value] : document.features) row[index] = value;
      row += ranking.width;
    }
  }
  return ranking;
}

}  // namespace gpucheck::nn
