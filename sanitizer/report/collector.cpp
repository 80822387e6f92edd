#include "report/collector.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "report/finding_identity.hpp"
#include "report/process_status.hpp"

namespace gpucheck::report {
namespace {

template <typename... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <typename... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

template <typename Item>
void add_once(std::vector<Item>& items, const Item& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

}  // namespace

Collector::Collector(std::filesystem::path folder, Run run) : folder_(std::move(folder)), symbolizer_(folder_) {
  report_.run = std::move(run);
}

void Collector::update() {
  discover_journals();
  for (auto& [stem, source] : sources_) {
    for (Record& record : source.journal.read_new()) apply(source, record);
  }
  recount();
}

void Collector::finish(Outcome outcome) {
  update();
  report_.run.outcome = outcome;
  for (auto& [stem, source] : sources_) {
    for (auto& [id, held] : source.held) {
      if (!held.withdrawn && !source.exit_status) publish(source, std::move(held.record));
    }
    source.held.clear();
    if (source.journal.is_torn()) note_damage(source, "its last line is incomplete");
    if (!source.journal.has_tally()) note_damage(source, "its counters are missing");
    source.journal.abandon();
    if (source.process.pid > 0 && !source.exit_status && is_running(source.process.pid)) {
      add_once(report_.coverage.notes, std::string("A process outlived the program, and was not followed further."));
    }
  }
  std::error_code ignored;
  if (!std::filesystem::exists(folder_, ignored)) {
    add_once(report_.coverage.notes,
             fmt::format("{} was removed during the run, so later findings were lost.", folder_.string()));
  }
  recount();
}

void Collector::acknowledge() {
  for (auto& [stem, source] : sources_) source.journal.acknowledge();
}

std::optional<int> Collector::exit_status_of(int pid) const {
  for (const auto& [stem, source] : sources_) {
    if (source.process.pid == pid && source.exit_status) return source.exit_status;
  }
  return std::nullopt;
}

void Collector::deliver_verdict(int pid, int status) {
  for (auto& [stem, source] : sources_) {
    if (source.process.pid == pid) source.journal.tally().verdict = 1 + static_cast<uint64_t>(status);
  }
}

void Collector::discover_journals() {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    std::filesystem::path path = entry->path();
    if (path.filename() == "loaded") report_.coverage.engine_loaded = true;
    if (path.extension() != ".journal") continue;
    const std::string stem = path.replace_extension().string();
    sources_.try_emplace(stem, stem);
    report_.coverage.engine_loaded = true;
  }
}

void Collector::apply(Source& source, Record& record) {
  Coverage& coverage = report_.coverage;
  const Overloaded handlers{
      [&](const DamagedRecord& damage) { note_damage(source, damage.reason); },
      [&](const Process& process) { source.process = process; },
      [&](const DeviceRecord& device) { add_once(coverage.devices, device.name); },
      [&](const NoteRecord& note) { add_once(coverage.notes, note.text); },
      [&](const ExitRecord& exit) { source.exit_status = exit.status; },
      [&](const TracerState& tracer) {
        // One process without a tracer is a gap in the run's coverage, whatever the others had.
        if (!coverage.tracer || coverage.tracer->active) coverage.tracer = tracer;
      },
      [&](FindingRecord& finding) {
        if (finding.held) {
          source.held[finding.id].record = finding;
        } else {
          publish(source, std::move(finding));
        }
      },
      [&](const ReleaseRecord& release) {
        if (auto node = source.held.extract(release.id)) publish(source, std::move(node.mapped().record));
      },
      [&](const WithdrawRecord& withdraw) {
        if (const auto held = source.held.find(withdraw.id); held != source.held.end()) held->second.withdrawn = true;
      },
  };
  std::visit(handlers, record);
}

void Collector::publish(Source& source, FindingRecord record) {
  Finding finding = symbolizer_.resolve(std::move(record.finding), record.location);
  const auto [known, is_new] = identities_.try_emplace(identity_of(finding), report_.findings.size());
  if (is_new) report_.findings.push_back(std::move(finding));
  source.published[record.id] = known->second;
  add_once(report_.findings[known->second].processes, source.process);
}

void Collector::note_damage(Source& source, const std::string& reason) {
  if (std::exchange(source.damaged, true)) return;
  report_.coverage.notes.push_back(fmt::format(
      "The journal of process {} is damaged ({}), so a finding may be missing.", source.process.pid, reason));
}

void Collector::recount() {
  Coverage& coverage = report_.coverage;
  coverage.processes = sources_.size();
  coverage.counters.fill(0);
  for (Finding& finding : report_.findings) finding.count = 0;
  for (const auto& [stem, source] : sources_) {
    const Tally& tally = source.journal.tally();
    for (const CounterInfo& row : kCounters) coverage[row.counter] += tally[row.counter];
    for (const auto& [id, index] : source.published) {
      report_.findings[index].count += std::max<uint64_t>(1, tally.finding_counts[id]);
    }
  }
  // A process counts its findings before they are merged, and held ones too.
  const auto distinct = [&](Severity severity) {
    return static_cast<uint64_t>(std::ranges::count(report_.findings, severity, &Finding::severity));
  };
  coverage[Counter::errors] = distinct(Severity::error);
  coverage[Counter::warnings] = distinct(Severity::warning);
}

}  // namespace gpucheck::report
