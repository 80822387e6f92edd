#include "triage/needed_waits.hpp"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "base/frame_role.hpp"
#include "base/function_name.hpp"

namespace gpucheck::report {
namespace {

// The algorithms whose result depends on the data. Those that return the end of their output whatever it holds, such as
// transform and the scans, are not among them. A name also stands for those that go on after an underscore, such as
// find_if and reduce_n_impl: without debug information only such inner functions may be left of an inlined algorithm.
constexpr std::string_view kValueAlgorithms[] = {
    "all_of", "any_of", "copy_if", "count", "equal", "extrema", "find", "inner_product", "is_partitioned", "is_sorted",
    "max_element", "min_element", "minmax_element", "mismatch", "none_of", "partition", "reduce", "remove",
    "set_difference", "set_intersection", "set_operations", "set_symmetric_difference", "set_union", "stable_partition",
    "transform_reduce", "unique",
    // The classes behind some of those.
    "DispatchCopyIf", "DispatchPartitionIf", "DispatchUniqueByKey",
    // CUB leaves its results on the device, but for the sizes that these two fetch.
    "DeviceSegmentedSort", "DispatchSegmentedSort", "GridQueue"};
constexpr std::string_view kAlgorithmFolders[] = {"/thrust/detail/", "/thrust/system/", "/cub/device/"};

using Scopes = std::vector<std::string>;

// The namespaces, classes and name of a function. The demangler gives up on the longest of Thrust's symbols.
Scopes scopes_of(const std::string& function) {
  Scopes scopes;
  if (function.starts_with("_ZN")) {
    const char* const end = function.data() + function.size();
    for (const char* at = function.data() + (function.starts_with("_ZNK") ? 4 : 3);;) {
      size_t length = 0;
      at = std::from_chars(at, end, length).ptr;
      if (length == 0 || length > static_cast<size_t>(end - at)) return scopes;
      scopes.emplace_back(at, length);
      at += length;
    }
  }
  const std::string name = bare_name(function) + "::";
  for (size_t start = 0, stop = 0; (stop = name.find("::", start)) != std::string::npos; start = stop + 2) {
    scopes.push_back(name.substr(start, stop - start));
  }
  return scopes;
}

bool has_scope(const Scopes& scopes, std::string_view name) { return std::ranges::count(scopes, name) > 0; }

// Debug information drops the namespace of a template that was given a lambda, so the file counts too.
bool is_algorithm_code(const Frame& frame, const Scopes& scopes) {
  return has_scope(scopes, "thrust") || has_scope(scopes, "cub") ||
         std::ranges::any_of(kAlgorithmFolders,
                             [&](std::string_view folder) { return frame.file.find(folder) != std::string::npos; });
}

bool names_value_algorithm(std::string_view scope) {
  if (scope.starts_with("__")) scope.remove_prefix(2);
  return std::ranges::any_of(kValueAlgorithms, [&](std::string_view name) {
    return scope.starts_with(name) && (scope.size() == name.size() || scope[name.size()] == '_');
  });
}

// An algorithm fetches its result through a plain pointer, and vec[i] through one of Thrust's own.
bool fetches_result(const Frame& frame, const Scopes& scopes) {
  return scopes.back() == "get_value" && frame.function.ends_with("*)");
}

// A search for one value has the same names as a search for an array of them, which returns nothing. It wraps that
// search in copies to and from temporary storage, so either those show, or the wrapper does.
bool is_search_for_one_value(const std::vector<Scopes>& calls) {
  const auto is_search = [](const Scopes& scopes) { return scopes.back() == "binary_search"; };
  const auto search = std::ranges::find_if(calls, is_search);
  if (search == calls.end()) return false;
  const bool moves_value = std::any_of(calls.begin(), search, [](const Scopes& scopes) {
    return scopes.back().find("copy") != std::string::npos || scopes.back().find("deallocate") != std::string::npos;
  });
  // The public thrust::binary_search is outside both, and not directly in a namespace `detail`.
  const auto caller = std::next(search);
  return moves_value || (caller != calls.end() && is_search(*caller) && caller->size() > 1 &&
                         caller->at(caller->size() - 2) == "detail");
}

}  // namespace

bool advises_against_needed_wait(const Finding& finding) {
  if (finding.check != "redundant-sync"_check || finding.severity != Severity::advice) return false;
  const std::vector<FrameRole> roles = roles_of(finding.stack);
  std::vector<Scopes> calls;  // from the wait out to the user's call
  for (size_t i = 0; i < roles.size(); ++i) {
    const Frame& frame = finding.stack[i];
    Scopes scopes = scopes_of(frame.function);
    if (!is_algorithm_code(frame, scopes)) {
      if (roles[i] == FrameRole::user) break;
      continue;
    }
    // An algorithm that runs on the host and fetches each element by itself is as slow as a loop over vec[i].
    if (has_scope(scopes, "sequential") || frame.file.find("/sequential/") != std::string::npos) return false;
    if (scopes.empty()) continue;
    if (std::ranges::any_of(scopes, names_value_algorithm) || fetches_result(frame, scopes)) return true;
    calls.push_back(std::move(scopes));
  }
  return is_search_for_one_value(calls);
}

}  // namespace gpucheck::report
