// What the engine writes into a journal is what the command reads from it.
#include <random>

#include "catch.hpp"
#include "collect/journal_record.hpp"
#include "engine/findings/journal_records.hpp"

using namespace gpucheck;

namespace {

struct Dice {
  bool flag() { return random() % 2 == 0; }
  uint64_t whole() { return random() >> (random() % 64); }
  uint32_t below(uint32_t end) { return random() % end; }
  double amount() { return below(1'000'000) / 7.0; }
  Cost cost() { return {whole(), whole(), Seconds(amount())}; }

  std::string text() {
    constexpr auto kPieces = std::to_array<std::string_view>({"a", " ", "\"", "\\", "\n", "\x1b", "{", "行"});
    std::string text;
    for (auto left = below(6); left > 0; --left) text += kPieces[below(kPieces.size())];
    return text;
  }

  Finding finding() {
    Finding made(kChecks[below(kChecks.size())].check(), &stacks[below(2)], text(), text());
    made.severity = static_cast<Severity>(below(kSeverityNames.size()));
    made.notes.assign(below(3), text());
    made.ranges.emplace(below(3), text());
    made.test = text();
    made.sites.assign(below(3), {text(), &stacks[below(2)]});
    made.launch = whole();
    made.occurrences = 1 + below(1000);
    for (const Stack** related : related_stacks(made)) *related = flag() ? &stacks[below(2)] : nullptr;
    if (flag()) made.kernel = {.name = text(), .cubin = text(), .function = text(), .offset = whole()};
    if (made.kernel && flag()) made.kernel->block = {below(99), below(99), below(99)};
    if (made.kernel && flag()) made.kernel->thread = {below(99), below(99), below(99)};
    if (flag()) made.buffer = {text(), whole(), whole(), static_cast<Space>(below(4)), text()};
    if (made.buffer && flag()) made.buffer->at_fault = {-int64_t{below(99)}, 1 + below(99)};
    if (made.buffer && made.buffer->at_fault && flag()) made.buffer->unwritten = {{below(99)}, 5, {0b10110}};
    return made;
  }

  // In the order of kRelatedKeys.
  static std::array<const Stack**, 9> related_stacks(Finding& of) {
    return {&of.worker_stack,   &of.raced_at,     &of.noticed_at,      &of.first_sent_at, &of.captured_at,
            &of.last_launch_at, &of.allocated_at, &of.last_written_at, &of.freed_at};
  }

  std::mt19937_64 random{12};
  Module module{"/opt/train"};
  SourceLine source{"step", "train.py", 7};
  std::array<Stack, 2> stacks{Stack{{{&module, 0x1234}, {.source = &source}}}, Stack{{{&module, UINT64_MAX}}}};
};

void read_back(const std::string& text, const auto& record, const auto& act) {
  INFO(text);
  REQUIRE(text.find('\n') == text.size() - 1);
  REQUIRE(report::JournalLine::read(text, [&](report::JournalLine& line) { line.on(record, act); }) == std::nullopt);
}

void require_round_trip(const auto& record, const auto&... written) {
  read_back(line(record, written...), record, [&](const auto&... read) { REQUIRE(((read == written) && ...)); });
}

void require_same(const report::Stack& read, const Stack* written) {
  REQUIRE(read.size() == (written != nullptr ? written->frames.size() : 0));
  for (size_t i = 0; i < read.size(); ++i) {
    const Frame& frame = written->frames[i];
    REQUIRE(SourceLine{read[i].function, read[i].file, read[i].line} == (frame.source ? *frame.source : SourceLine{}));
    REQUIRE(read[i].module == (frame.module ? frame.module->path : ""));
    REQUIRE(read[i].offset == frame.offset);
  }
}

void require_same(const report::Work& read, const Cost& written) {
  REQUIRE(std::tuple(read.calls, read.bytes, read.seconds) ==
          std::tuple(written.calls, written.bytes, written.time.count()));
}

void require_same(const std::optional<report::Index3>& read, const std::optional<KernelPlace::Index>& written) {
  REQUIRE(read.has_value() == written.has_value());
  if (read) REQUIRE(std::ranges::equal(*read, *written));
}

void require_same(const report::BufferInfo& read, const BufferFacts& written) {
  REQUIRE(std::tie(read.name, read.address, read.bytes, read.device) ==
          std::tie(written.name, written.address, written.bytes, written.device));
  const std::map<Space, std::string> names = {
      {Space::device, "device"}, {Space::managed, "managed"}, {Space::pinned, "pinned"}, {Space::pageable, "host"}};
  REQUIRE(read.space == names.at(written.space));
  REQUIRE(read.at_fault.has_value() == written.at_fault.has_value());
  if (read.at_fault) REQUIRE(std::pair(read.at_fault->first, read.at_fault->end) == written.at_fault);
  REQUIRE(read.unwritten.has_value() == written.unwritten.has_value());
  if (!read.unwritten) return;
  REQUIRE(read.unwritten->bytes == 4 * written.unwritten->counts.found);
  const int64_t first = read.at_fault->first;
  std::vector<int64_t> edges;
  for (const report::FaultyBytes& run : read.unwritten->runs)
    edges.insert(edges.end(), {run.first - first, run.end - first});
  REQUIRE(edges == std::vector<int64_t>{4, 12, 16, 20});
  REQUIRE(read.unwritten->runs_end == first + 20);
}

void require_same(const report::Finding& read, Finding written) {
  REQUIRE(std::tie(read.check, read.severity, read.message, read.notes, read.fix, read.launch, read.ranges) ==
          std::tie(written.check, written.severity, written.message, written.notes, written.fix, written.launch,
                   written.ranges));
  REQUIRE(read.test == written.test);
  require_same(read.stack, written.stack);
  for (size_t i = 0; i < read.related.size(); ++i) require_same(read.related[i], *Dice::related_stacks(written).at(i));
  REQUIRE(read.sites.size() == written.sites.size());
  for (size_t i = 0; i < read.sites.size(); ++i) {
    REQUIRE(read.sites[i].text == written.sites[i].first);
    require_same(read.sites[i].stack, written.sites[i].second);
  }
  REQUIRE(read.buffer.has_value() == written.buffer.has_value());
  if (read.buffer) require_same(*read.buffer, *written.buffer);
  REQUIRE(read.kernel.has_value() == written.kernel.has_value());
  if (!read.kernel) return;
  REQUIRE(read.kernel->name == written.kernel->name);
  require_same(read.kernel->block, written.kernel->block);
  require_same(read.kernel->thread, written.kernel->thread);
}

}  // namespace

TEST_CASE("An element's index follows the order of the axes in memory") {
  Finding made("uninit-read"_check, nullptr, "m", "");
  made.buffer = {.bytes = 4 * 2 * 3 * 5, .at_fault = {{4 * 22, 4 * 23}}, .parameter = "head.weight"};
  Elements& elements = made.buffer->elements = {.type = DataType::f32, .rank = 3, .shape = {2, 3, 5}};
  const auto require_index = [&](const std::optional<std::vector<uint64_t>>& index) {
    read_back(records::finding(0, made, false, 0), records::kFinding, [&](auto... values) {
      const report::BufferInfo read = report::read_finding_record(values...).finding.buffer.value();
      REQUIRE((read.element == index && read.parameter == "head.weight"));
    });
  };
  require_index({{1, 1, 2}});
  elements.order = {2, 0, 1};
  require_index({{1, 1, 3}});
  elements.has_order = false;
  require_index(std::nullopt);
}

TEST_CASE("The place of a second thread reads back") {
  Dice dice;
  Finding finding = dice.finding();
  finding.kernel = {.name = "sum", .function = "sum", .offset = 16, .raced_function = "add", .raced_offset = 32};
  read_back(records::finding(0, finding, false, 0), records::kFinding, [](auto... values) {
    const report::DeviceLocation read = report::read_finding_record(values...).location.value();
    REQUIRE(std::tie(read.offset, read.raced_function, read.raced_offset) == std::tuple(16, "add", 32));
    REQUIRE(read.raced_as == records::Related::raced);
  });
  finding.kernel->raced_as = "freed_at";
  read_back(records::finding(0, finding, false, 0), records::kFinding, [](auto... values) {
    REQUIRE(report::read_finding_record(values...).location.value().raced_as == records::Related::freed);
  });
}

TEST_CASE("The small records read back as they were written") {
  Dice dice;
  for (int round = 0; round < 200; ++round) {
    require_round_trip(records::kDevice, dice.text());
    require_round_trip(records::kTracer, dice.flag(), dice.text());
    require_round_trip(records::kNote, dice.text(), dice.flag());
    require_round_trip(records::kRelease, dice.whole());
    require_round_trip(records::kWithdraw, dice.whole());
    require_round_trip(records::kExit, static_cast<int>(dice.whole()));
  }
  const Stack* stack = dice.stacks.data();
  read_back(line(records::kAllocationSite, records::frames_of(stack)), records::kAllocationSite,
            [&](const report::Stack& read) { require_same(read, stack); });
  read_back(line(records::kLabel, 3, "relu", records::frames_of(stack)), records::kLabel,
            [&](uint64_t id, const std::string& text, const report::Stack& read) {
              REQUIRE((id == 3 && text == "relu"));
              require_same(read, stack);
            });
  read_back(records::process(7, "train", Clock::time_point(std::chrono::seconds(2)), Options{}), records::kProcess,
            [](auto... values) {
              const report::ProcessRecord read = report::read_process_record(values...);
              REQUIRE((read.process.pid == 7 && read.process.program == "train" && read.start_ns == 2'000'000'000));
            });
}

TEST_CASE("A note is about a gap unless it says otherwise") {
  read_back("{\"type\":\"note\",\"text\":\"\"}\n", records::kNote,
            [](const std::string&, bool is_gap) { REQUIRE(is_gap); });
}

TEST_CASE("A finding reads back as it was written") {
  Dice dice;
  for (int round = 0; round < 500; ++round) {
    const Finding written = dice.finding();
    const uint64_t id = dice.below(kMaxFindings);
    const bool held = dice.flag();
    const double seconds = dice.amount();
    read_back(records::finding(id, written, held, seconds), records::kFinding, [&](auto... values) {
      const report::FindingRecord read = report::read_finding_record(values...);
      REQUIRE(std::tie(read.id, read.held, read.finding.seconds) == std::tie(id, held, seconds));
      require_same(read.finding, written);
      REQUIRE(read.location.has_value() == (written.kernel && !written.kernel->function.empty()));
      if (!read.location) return;
      REQUIRE(std::tie(read.location->cubin, read.location->function, read.location->offset) ==
              std::tie(written.kernel->cubin, written.kernel->function, written.kernel->offset));
    });
  }
}

TEST_CASE("Usage reads back as it was written") {
  Dice dice;
  for (int round = 0; round < 100; ++round) {
    Usage written{.time = Seconds(1 + dice.amount()), .history = {Seconds(dice.amount())}};
    for (Usage::Group& group : written.groups) group = {dice.cost(), {{&dice.stacks[dice.below(2)], dice.cost()}}};
    const History::Point point{dice.whole(), dice.whole(), dice.whole()};
    const size_t points = dice.below(3);
    written.history.points.assign(points, point);
    written.advice.push_back({dice.finding(), dice.cost()});
    read_back(records::usage(written), records::kUsage, [&](auto... values) {
      const report::UsageRecord read = report::read_usage_record(values...);
      REQUIRE(read.seconds == written.time.count());
      for (size_t kind = 0; kind < kActivities.size(); ++kind) {
        require_same(read.groups[kind].work, written.groups[kind].total);
        require_same(read.groups[kind].sites.at(0).stack, written.groups[kind].sites[0].first);
        require_same(read.groups[kind].sites.at(0).work, written.groups[kind].sites[0].second);
      }
      REQUIRE(read.history.step_seconds == written.history.step.count());
      REQUIRE(read.history.memory == std::vector(points, point.memory));
      REQUIRE(read.history.uploaded == std::vector(points, point.uploaded));
      REQUIRE(read.history.downloaded == std::vector(points, point.downloaded));
      const Advice& advice = written.advice[0];
      require_same(read.advice.at(0), advice.finding);
      require_same(read.advice[0].cost.value().work, advice.cost);
      REQUIRE(read.advice[0].count == advice.finding.occurrences);
      REQUIRE(read.advice[0].cost->share == std::min(advice.cost.time / written.time, 1.0));
    });
  }
}
