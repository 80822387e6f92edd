#include "run/output_paths.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "base/failure.hpp"
#include "run/report_file.hpp"

namespace gpucheck::command {
namespace {

namespace fs = std::filesystem;

bool is_text(const PathPiece& piece) { return piece.kind == PathPiece::Kind::text; }

fs::path resolved(const std::string& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

}  // namespace

std::string expand_path(const std::string& pattern, int pid, const std::map<std::string, std::string>& environment) {
  std::string path;
  for (const auto& [kind, text] : path_pieces(pattern)) {
    if (kind == PathPiece::Kind::text) {
      path += text;
    } else if (kind == PathPiece::Kind::pid) {
      path += std::to_string(pid);
    } else if (const auto found = environment.find(text); found != environment.end()) {
      path += found->second;
    } else if (const char* own = std::getenv(text.c_str())) {
      path += own;
    }
  }
  return path;
}

bool is_known_in_advance(const std::string& pattern) {
  return std::ranges::all_of(path_pieces(pattern), [](const PathPiece& piece) {
    return is_text(piece) || (piece.kind == PathPiece::Kind::variable && std::getenv(piece.text.c_str()));
  });
}

std::string fixed_folder(const std::string& pattern) {
  std::string prefix;
  for (const PathPiece& piece : path_pieces(pattern)) {
    if (!is_text(piece)) break;
    prefix += piece.text;
  }
  return prefix.substr(0, prefix.rfind('/') + 1);
}

void make_varying_folders(const std::string& pattern, const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  std::error_code ignored;  // Writing the file will say what is wrong.
  if (folder != fixed_folder(pattern)) fs::create_directories(folder, ignored);
}

void refuse_overwriting(const Options& options, std::vector<std::string> inputs) {
  if (!options.baseline.empty()) inputs.push_back(options.baseline);
  std::set<fs::path> taken;
  std::set<fs::path> rules;
  for (const std::string& input : inputs) taken.insert(resolved(input));
  for (const std::string& input : options.suppressions) rules.insert(resolved(input));
  for (const auto& [output, field] : kOutputs) {
    const std::string& pattern = options.*field;
    const std::string path = is_known_in_advance(pattern) ? expand_path(pattern, 0) : pattern;
    if (pattern.empty() || is_stream(path)) continue;
    const fs::path file = resolved(path);
    if (!taken.insert(file).second || (output != Output::suppressions && rules.contains(file))) {
      throw Failure(
          fmt::format("'{}' is named twice, and would be overwritten; give each output a file of its own", path));
    }
  }
}

Options without_outputs(Options options) {
  for (const OutputInfo& row : kOutputs) (options.*row.path).clear();
  return options;
}

Options with_outputs_of_its_own(Options options, const std::string& host) {
  for (const OutputInfo& row : kOutputs) {
    std::string& pattern = options.*row.path;
    if (pattern.empty() || is_stream(pattern) || !std::ranges::all_of(path_pieces(pattern), is_text)) continue;
    pattern.insert(pattern.size() - fs::path(pattern).extension().string().size(), fmt::format(".{}-%p", host));
  }
  return options;
}

}  // namespace gpucheck::command
