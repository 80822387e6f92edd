// Ranking data: reads LETOR and SVMlight files, cuts them into lists for ListNet, and scores a ranking.
#pragma once

#include "gpucheck/nn/dataset.hpp"

namespace gpucheck::nn {

struct Ranking {
  std::string path;
  size_t width = 0;                  // feature N is column N, so files that count from 0 and from 1 both work
  std::vector<float> features;       // [documents, width], with each query's documents together
  std::vector<float> relevance;      // [documents]
  std::vector<size_t> query_starts;  // each query's first document, then the number of documents
};

// Plain or gzip. A `width` of 0 takes it from the file; give the training file's when reading a test file.
Ranking read_letor(const std::string& path, size_t width = 0);

// On the host: inputs [lists, length, width] and targets [lists, length]. A longer query is split, and the last list of
// each is padded. Every feature is scaled to [0, 1] within its query.
Dataset to_lists(const Ranking& ranking, size_t length);

// The mean NDCG of the top `k`, with gains of 2^relevance - 1, over the queries that have a relevant document.
// `scores` is a model's prediction for to_lists(ranking, ...).
double ndcg(const Ranking& ranking, const Tensor& scores, size_t k);

}  // namespace gpucheck::nn
