#include "triage/merger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "triage/finding_identity.hpp"

namespace gpucheck::report {
namespace {

void add_new(std::vector<std::string>& known, const std::vector<std::string>& more) {
  for (const std::string& text : more) {
    if (std::ranges::find(known, text) == known.end()) known.push_back(text);
  }
}

// A share is of the time of the processes that paid, so that time grows only when another process joins.
void add_cost(Cost& total, const Cost& more, bool from_new_process) {
  const auto whole_time = [](const Cost& cost) { return cost.share > 0 ? cost.work.seconds / cost.share : 0; };
  const double seconds = from_new_process ? whole_time(total) + whole_time(more)  //
                                          : std::max(whole_time(total), whole_time(more));
  total.work += more.work;
  total.share = seconds > 0 ? std::min(1.0, total.work.seconds / seconds) : 0;
}

// Advice has its count in its message too.
void restate_count(std::string& message, uint64_t count, uint64_t total) {
  const size_t start = (' ' + message).find(fmt::format(" {} ", count));
  if (start == std::string::npos) return;
  const size_t digits = std::to_string(count).size(),
               noun_end = std::min(message.find_first_of(" ,", start + digits + 1), message.size());
  if (count == 1 && message[noun_end - 1] != 's') message.insert(noun_end, "s");
  message.replace(start, digits, std::to_string(total));
}

// Calls break ties, as between waits on a device that never makes the host wait.
std::pair<double, uint64_t> size_by(Measure measure, const Work& work) {
  if (measure == Measure::seconds) return {work.seconds, work.calls};
  return {static_cast<double>(measure == Measure::calls ? work.calls : work.bytes), work.calls};
}

// The worse way to end counts.
int badness(const Outcome& outcome) {
  if (outcome.state == RunState::exited) return outcome.code != 0 ? 1 : 0;
  return outcome.state == RunState::running ? 4 : outcome.state == RunState::killed ? 3 : 2;
}

void move_root(Report& report, const std::string& root) {
  const std::string old_root = report.run.root + '/';
  if (root.empty() || report.run.root.empty() || report.run.root == root) return;
  const auto move_paths = [&](Frame& frame) {
    for (std::string* path : {&frame.file, &frame.module}) {
      if (path->starts_with(old_root)) path->replace(0, old_root.size() - 1, root);
    }
  };
  const auto move_frame = [&](Frame& frame) {
    move_paths(frame);
    std::ranges::for_each(frame.compiled_from, move_paths);
  };
  for (Finding& finding : report.findings) {
    finding.for_each_stack([&](Stack& stack) { std::ranges::for_each(stack, move_frame); });
  }
  if (!report.residency) return;
  for (ActivityTotal& total : report.residency->activities) {
    for (Site& site : total.sites) move_frame(site.frame);
  }
  for (History& history : report.residency->histories) {
    for (History::Holder& site : history.sites) move_frame(site.frame);
  }
}

uint64_t peak_of(const History& history) { return history.memory.empty() ? 0 : std::ranges::max(history.memory); }

}  // namespace

void Merger::add(const Finding& finding, const std::string& identity) {
  const auto [entry, is_new] = findings_.try_emplace(identity, Known{report_.findings.size()});
  if (is_new) report_.findings.emplace_back(finding).processes.clear();
  Finding& known = report_.findings[entry->second.index];
  const size_t processes_before = known.processes.size();
  for (const Process& process : finding.processes) {
    if (entry->second.processes.insert(process.key()).second) known.processes.push_back(process);
  }
  if (is_new) return;
  if (known.cost) restate_count(known.message, known.count, known.count + finding.count);
  known.count += finding.count;
  known.in_baseline = known.in_baseline && finding.in_baseline;
  if (known.cost && finding.cost) add_cost(*known.cost, *finding.cost, known.processes.size() > processes_before);
}

void Merger::add(const Coverage& coverage) {
  Coverage& total = report_.coverage;
  total.engine_loaded = total.engine_loaded || coverage.engine_loaded;
  total.processes += coverage.processes;
  for (const CounterInfo& row : kCounters) total[row.counter] += coverage[row.counter];
  add_new(total.devices, coverage.devices);
  add_new(total.notes, coverage.notes);
  add_new(total.notices, coverage.notices);
  total.ranks.insert(coverage.ranks.begin(), coverage.ranks.end());
  for (const auto& [rank, entered] : coverage.collectives_by_rank)
    total.collectives_by_rank[rank] = std::max(total.collectives_by_rank[rank], entered);
  // One process without a tracer is a gap in the run's coverage, whatever the others had.
  if (coverage.tracer && (!total.tracer || total.tracer->active)) total.tracer = coverage.tracer;
}

void Merger::add(const Residency& residency) {
  Residency& total = report_.residency ? *report_.residency : report_.residency.emplace();
  total.seconds += residency.seconds;
  for (const ActivityInfo& row : kActivities) {
    const ActivityTotal& more = residency[row.activity];
    std::map<std::string, Site>& sites = sites_.at(static_cast<size_t>(row.activity));
    if (row.activity == Activity::peak_memory) {  // Processes peak at different times, and on different devices.
      if (more.work.bytes <= total[row.activity].work.bytes) continue;
      total[row.activity].work = {};
      sites.clear();
    }
    total[row.activity].work += more.work;
    for (const auto& [frame, work] : more.sites) {
      sites.try_emplace(identity_of(frame), Site{frame}).first->second.work += work;
    }
  }
  for (const History& history : residency.histories) {
    if (total.histories.size() < kMaxHistories) {
      total.histories.push_back(history);
    } else if (History& least = *std::ranges::min_element(total.histories, {}, peak_of);
               peak_of(least) < peak_of(history)) {
      least = history;
    }
  }
}

void Merger::add(const Suppressed& suppressed) {
  const auto [entry, is_new] =
      rules_.try_emplace({suppressed.rule, suppressed.file, suppressed.line}, report_.suppressed.size());
  if (is_new) return report_.suppressed.push_back(suppressed);
  report_.suppressed[entry->second].count += suppressed.count;
  report_.suppressed[entry->second].spared_sites += suppressed.spared_sites;
}

void Merger::add(Report report) {
  add_run(report.run);
  move_root(report, report_.run.root);
  for (const Finding& finding : report.findings) add(finding, identity_of(finding));
  add(report.coverage);
  if (report.residency) add(*report.residency);
  for (const Suppressed& suppressed : report.suppressed) add(suppressed);
}

void Merger::add_run(const Run& run) {
  Run& total = report_.run;
  if (!std::exchange(has_run_, true)) {
    total = run;
    return;
  }
  total.reports += run.reports;
  total.started = std::min(total.started, run.started);
  total.seconds = std::max(total.seconds, run.seconds);
  if (badness(run.outcome) > badness(total.outcome)) total.outcome = run.outcome;
  if (run.option("poison") == "off") total.options["poison"] = "off";  // That is a gap in what was checked.
}

Report Merger::result() && {
  std::vector<std::pair<double, size_t>> order;
  for (const Finding& finding : report_.findings) {
    order.emplace_back(finding.cost ? -finding.cost->work.seconds : -HUGE_VAL, order.size());
  }
  std::ranges::sort(order);
  std::vector<Finding> findings;
  for (const auto& [rank, index] : order) findings.push_back(std::move(report_.findings[index]));
  report_.findings = std::move(findings);
  count_findings(report_);

  for (const ActivityInfo& row : kActivities) {
    std::multimap<std::pair<double, uint64_t>, const Site*, std::greater<>> ranked;
    for (const auto& [place, site] : sites_.at(static_cast<size_t>(row.activity))) {
      ranked.emplace(size_by(row.measure, site.work), &site);
    }
    for (const auto& [rank, site] : ranked) {
      std::vector<Site>& kept = (*report_.residency)[row.activity].sites;
      if (kept.size() < kMaxSites) kept.push_back(*site);
    }
  }
  return std::move(report_);
}

void count_findings(Report& report) {
  const auto distinct = [&](Severity severity) {
    return static_cast<uint64_t>(std::ranges::count(report.findings, severity, &Finding::severity));
  };
  report.coverage[Counter::errors] = distinct(Severity::error);
  report.coverage[Counter::warnings] = distinct(Severity::warning);
}

}  // namespace gpucheck::report
