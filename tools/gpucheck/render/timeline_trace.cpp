#include "render/timeline_trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "base/function_name.hpp"
#include "base/json_value.hpp"
#include "base/mapped_file.hpp"
#include "protocol/timeline_event.hpp"
#include "render/finding_story.hpp"
#include "render/stack_text.hpp"

namespace gpucheck::report {
namespace {

constexpr size_t kTracePieceBytes = size_t{256} << 10;
constexpr std::array<std::string_view, 6> kKindNames = {"", "launch", "upload", "download", "device copy", "wait"};

std::string json_string(const std::string& text) { return json_text(Json(text)); }

std::span<const TimelineEvent> events_in(const MappedFile& file) {
  const std::span all(static_cast<const TimelineEvent*>(file.data()), file.bytes().size() / sizeof(TimelineEvent));
  return {all.begin(), std::ranges::find(all, TimelineKind::unused, &TimelineEvent::kind)};
}

// Written without a double, whose rounding could make neighbours overlap.
std::string microseconds(uint64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

class TraceWriter {
 public:
  TraceWriter(uint64_t origin_ns, const std::function<void(std::string_view)>& write)
      : origin_ns_(origin_ns), write_(write) {}

  void add(const ProcessTimeline& timeline) {
    pid_ = timeline.process.pid;
    emit(fmt::format(R"("ph":"M","name":"process_name","args":{{"name":{}}})",
                     json_string(process_name(timeline.process))));
    add_events(timeline);
    for (const Finding& finding : timeline.findings) {
      const auto after_ns = static_cast<uint64_t>(std::min(finding.seconds, 1e9) * 1e9);
      emit(fmt::format(R"("ph":"i","s":"p","cat":"finding","name":"{}[{}]","ts":{},"args":{{"message":{},"at":{}}})",
                       name_of(finding.severity), info(finding.check).name, time(timeline.start_ns + after_ns),
                       json_string(finding.message), json_string(main_place(finding.stack))));
    }
  }

  void finish() { write_(text_ + "\n]}\n"); }

 private:
  struct QuotedLabel {
    std::string kernel;
    std::string place = "\"\"";
  };

  void add_events(const ProcessTimeline& timeline) {
    std::map<uint64_t, QuotedLabel> labels;
    for (const auto& [id, label] : timeline.labels) {
      if (!label.kernel.empty()) labels[id].kernel = json_string(bare_name(demangled(label.kernel)));
      if (label.site.line || !label.site.module.empty()) labels[id].place = json_string(place_of(label.site));
    }
    const MappedFile file(timeline.path);
    for (const TimelineEvent& event : events_in(file)) {
      if (event.kind == TimelineKind::memory) {
        emit(fmt::format(R"("ph":"C","name":"device memory","ts":{},"args":{{"bytes":{}}})", time(event.start_ns),
                         event.bytes));
      } else if (const auto kind = static_cast<size_t>(event.kind); kind < kKindNames.size()) {
        const QuotedLabel& label = labels[event.label];
        const bool is_launch = event.kind == TimelineKind::launch;
        const bool is_copy = !is_launch && event.kind != TimelineKind::wait;
        emit(fmt::format(R"("tid":{},"ph":"X","cat":"{}","name":{},"ts":{},"dur":{},"args":{{"at":{}{}}})",
                         event.thread, kKindNames[kind],
                         is_launch && !label.kernel.empty() ? label.kernel : fmt::format("\"{}\"", kKindNames[kind]),
                         time(event.start_ns), microseconds(event.duration_ns), label.place,
                         is_copy ? fmt::format(",\"bytes\":{}", event.bytes) : ""));
      }
    }
  }

  std::string time(uint64_t nanoseconds) const { return microseconds(nanoseconds - std::min(nanoseconds, origin_ns_)); }

  void emit(const std::string& fields) {
    text_ += fmt::format("{}\n{{\"pid\":{},{}}}", std::exchange(separator_, ","), pid_, fields);
    if (text_.size() >= kTracePieceBytes) write_(std::exchange(text_, {}));
  }

  uint64_t origin_ns_;
  const std::function<void(std::string_view)>& write_;
  std::string text_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const char* separator_ = "";
  int pid_ = 0;
};

}  // namespace

void write_trace(const std::vector<ProcessTimeline>& timelines, const std::function<void(std::string_view)>& write) {
  uint64_t origin_ns = UINT64_MAX;
  for (const ProcessTimeline& timeline : timelines) {
    if (timeline.start_ns != 0) origin_ns = std::min(origin_ns, timeline.start_ns);
  }
  TraceWriter writer(origin_ns == UINT64_MAX ? 0 : origin_ns, write);
  for (const ProcessTimeline& timeline : timelines) writer.add(timeline);
  writer.finish();
}

}  // namespace gpucheck::report
