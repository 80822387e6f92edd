#include "engine/checks/non_finite/examiner.hpp"

#include <algorithm>

#include "engine/policy/budget.hpp"

namespace gpucheck {
namespace {

// A device has room for some hundreds of unread answers, and the other checks need theirs.
constexpr size_t kMaxUnread = 192;
constexpr size_t kArraysOfOperation = 3;
constexpr uint64_t kRunsToBeLongFinite = 8;

bool is_in_reach(const Allocation& buffer, Queue queue) {
  return buffer.is_live() && buffer.space == Space::device && !buffer.is_pool && queue.reaches(buffer);
}

// The latest array of the forward pass that it reads, or failing that whatever its latest input goes back to.
void find_forward_line(Deed& deed, std::span<const Version::Input> inputs) {
  std::pair<bool, uint64_t> best;
  for (const Version::Input& input : inputs) {
    const Deed* maker = input.version ? input.version->deed.get() : nullptr;
    if (maker == nullptr || maker->kind != Deed::Kind::computation) continue;
    const bool is_forward = !maker->moment.is_backward && !maker->only_places_values();
    const std::pair rank(is_forward, maker->moment.launch);
    if ((!is_forward && maker->forward_at.stack == nullptr) || rank < best) continue;
    best = rank;
    deed.forward_at = is_forward ? maker->line() : maker->forward_at;
  }
}

}  // namespace

std::shared_ptr<Version> Examiner::version_of(const Allocation& buffer) const {
  const auto* noted = buffer.notes.find<std::shared_ptr<Version>>();
  return noted != nullptr && *noted && (*noted)->epoch == epoch_ ? *noted : nullptr;
}

std::shared_ptr<Version> Examiner::new_version(const Allocation& buffer, std::shared_ptr<const Deed> deed) const {
  const auto version = std::make_shared<Version>();
  version->deed = std::move(deed);
  version->epoch = epoch_;
  return buffer.notes.get<std::shared_ptr<Version>>() = version;
}

Seconds Examiner::examine(Deed deed, std::span<const Computed::Side> sides, Queue queue) {
  std::vector<Question> questions;
  const auto add_question = [&](const AllocationPtr& buffer, std::shared_ptr<Version> version, DataType type) {
    version->examined_as = type;
    questions.push_back({buffer, std::move(version), Census::job(buffer->payload(), type)});
  };

  const auto inputs = std::make_shared<std::vector<Version::Input>>();
  DataType input_type = DataType::unknown;
  for (const auto& [buffer, reads, writes, was_fresh] : sides) {
    std::shared_ptr<Version> version = version_of(*buffer);
    const DataType type = version && version->examined_as ? *version->examined_as : buffer->elements.type;
    if (!reads || !can_be_nan(type)) continue;
    input_type = type;
    if (!writes && !(version && version->examined_as) && is_in_reach(*buffer, queue)) {
      if (!version) version = new_version(*buffer, std::make_shared<Deed>(Deed::Kind::unseen, buffer->written_at));
      add_question(buffer, version, type);
    }
    inputs->push_back({version, true, false, was_fresh || buffer->contents.cast.mask != 0});
  }
  const size_t about_inputs = questions.size();
  if (deed.moment.is_backward) find_forward_line(deed, *inputs);

  const auto shared_deed = std::make_shared<const Deed>(std::move(deed));
  for (const auto& [buffer, reads, writes, was_fresh] : sides) {
    const bool is_guess = was_fresh && buffer->elements.type == DataType::unknown && !buffer->elements.is_settled &&
                          buffer->allocator == Allocator::pool_block;
    const DataType type = is_guess ? input_type : buffer->elements.type;
    if (!writes) continue;
    // The type of an upload is often learnt from the first kernel that reads it.
    if (!can_be_nan(type) && (type != DataType::unknown || shared_deed->kind != Deed::Kind::upload)) {
      forget(*buffer);
      continue;
    }
    const std::shared_ptr<Version> earlier = version_of(*buffer);
    if (earlier && earlier->deed == shared_deed) continue;
    const std::shared_ptr<Version> version = new_version(*buffer, shared_deed);
    version->has_guessed_type = is_guess && can_be_nan(type);
    if (!can_be_nan(type) || !is_in_reach(*buffer, queue)) continue;
    add_question(buffer, version, type);
    if (!was_fresh) questions.back().earlier.push_back({earlier, reads, true});
  }
  if (questions.size() == about_inputs) {
    for (const Question& question : questions) question.version->examined_as.reset();
    return Budget::cost_of_job(0);
  }

  uint64_t bytes = 0;
  for (const Question& question : questions) bytes += question.job.extent.bytes();
  for (auto next = questions.begin(); next != questions.end();) {
    const auto first = std::exchange(next, next + std::min<ptrdiff_t>(kMaxJobs, questions.end() - next));
    ask({std::make_move_iterator(first), std::make_move_iterator(next)}, inputs, queue);
  }
  // A graph, or an optimizer's table of tensors, is as dear as the many operations that it stands for.
  const size_t operations = (questions.size() - 1) / kArraysOfOperation;
  return Budget::cost_of_job(bytes) + static_cast<double>(operations) * Budget::cost_of_job(0);
}

void Examiner::ask(std::vector<Question> questions, const SharedInputs& inputs, Queue queue) {
  std::vector<Job> jobs;
  for (const Question& question : questions) jobs.push_back(question.job);
  auto read = [this, questions = std::move(questions), inputs](const Scan& scan) {
    for (size_t i = 0; i < questions.size(); ++i) {
      // What an input was itself made of has gone unexamined, unless it came from the host.
      static const Version::Input unknown;
      const Version& version = *questions[i].version;
      const bool is_input = std::ranges::count(*inputs, questions[i].version, &Version::Input::version) != 0;
      answer(questions[i], {scan.jobs[i], scan.result(i).counts},
             is_input ? std::span(&unknown, version.deed->kind == Deed::Kind::upload ? 0 : 1) : std::span(*inputs));
    }
  };
  check_.probes.submit(queue, std::move(jobs), [this, read = std::move(read)](const Scan& scan) {
    check_.probes.read_later(scan, read, Probes::Need::optional);
    tickets_.push_back(scan.ticket);
    if (tickets_.size() <= kMaxUnread) return;
    if (const std::shared_ptr<ScanTicket> oldest = tickets_.front().lock()) check_.probes.wait_for(oldest);
    tickets_.pop_front();
  });
}

void Examiner::take(Deed deed, const AllocationPtr& buffer, const Census& census) {
  const std::shared_ptr<Version> version = new_version(*buffer, std::make_shared<const Deed>(std::move(deed)));
  version->examined_as = census.type;
  answer({buffer, version}, census, {});
}

void Examiner::answer(const Question& question, const Census& census, std::span<const Version::Input> inputs) {
  Version& version = *question.version;
  uint64_t none = 0;
  uint64_t& finite_runs = version.deed->stack != nullptr ? finite_runs_[version.deed->stack] : none;
  Birth blank{.was_long_finite = finite_runs >= kRunsToBeLongFinite};
  if (census.is_finite()) {
    version.resolve(census, question.earlier, blank);
  } else {
    blank.buffer = facts_of(*question.buffer);
    blank.holder = question.buffer;
    blank.allocated_at = question.buffer->allocated_at;
    std::vector<Version::Input> all = question.earlier;
    all.insert(all.end(), inputs.begin(), inputs.end());
    const bool follows_overflow = overflow_ && census.nans != 0 && overflow_->deed->moment.step() != 0 &&
                                  overflow_->deed->moment.step() == version.deed->moment.step();
    if (follows_overflow) blank.overflow_in_step = overflow_;
    version.resolve(census, all, blank);
    if (finite_runs != 0 && census.nans == 0 && census.negative_infinities < census.infinities && version.infinity &&
        version.infinity->deed == version.deed && !version.deed->only_places_values() && census.type != DataType::f16) {
      overflow_ = version.infinity;
    }
  }
  finite_runs = census.nans == 0 ? finite_runs + 1 : version.nan && version.nan->deed == version.deed ? 0 : finite_runs;
  on_answer_(version, question.buffer);
}

}  // namespace gpucheck
