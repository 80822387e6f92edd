#include <algorithm>
#include <optional>

#include "engine/checks/non_finite/examiner.hpp"
#include "engine/checks/non_finite/story.hpp"
#include "engine/policy/budget.hpp"

namespace gpucheck {
namespace {

// Says when a NaN matters: it fills a result that the host fetches, or it reaches the weights.
struct NonFinite : Checker {
  static constexpr uint64_t kLargestResult = 1 << 20;
  static constexpr uint64_t kLargestUploadForCpu = 32 << 10;  // beyond it, a launch costs little beside the copy
  static constexpr uint64_t kFetchesToBeLongFinite = 8;
  // In a row, as the norms of the steps that a loss scaler skips are, and at the end of a run.
  static constexpr uint64_t kSpoiltFetchesForgiven = 8, kLastSpoiltFetchesForgiven = 2;
  static constexpr uint64_t kWeightBytesLookedAt = 256 << 10;
  static constexpr Seconds kTimeBetweenLooks{0.25};

  // Something that is looked at again and again.
  struct Watch {
    void found_finite(const Moment& moment) {
      // The NaN may have been born before the last finite result, in that step's backward pass.
      safe_launch = std::exchange(last_finite, moment).launch;
      ++finite;
      spoilt = 0;
    }

    Moment last_finite;
    uint64_t safe_launch = 0;
    uint64_t finite = 0;
    uint64_t spoilt = 0;  // in a row
    Moment first_spoilt;
    std::shared_ptr<const Birth> birth;  // of that, if it is known
    std::optional<size_t> held;
    SiteTurn turn;
  };

  struct Weights {
    AllocationPtr buffer;
    const Stack* updated_at;
  };

  explicit NonFinite(const Checker& check) : Checker(check) { lock_free.examines_results = true; }

  bool is_examining() const { return lock_free.examines_results || options.examines_all_at(reporter.launches()); }

  void stop_examining() {
    if (!lock_free.examines_results.exchange(false) || is_examining()) return;
    examiner.forget_all();
    weights_watch.found_finite(Moment::now(reporter.launches()));
    weights_watch.safe_launch = weights_watch.last_finite.launch;
  }

  void on(const FellAsleep&) { stop_examining(); }

  void on(const Computed& work) {
    if (!is_examining()) return work.may_probe ? look_at_weights(work.queue) : void();
    Deed deed{Deed::Kind::computation, work.stack, Moment::now(work.launch), std::string(work.name)};
    scales_loss |= deed.has_in_name({"amp_foreach_non_finite_check"});
    reporter.count(Counter::operations_examined);
    examine(std::move(deed), work.sides, work.may_probe ? work.queue : Queue{});
  }

  void examine(Deed deed, std::span<const Computed::Side> sides, Queue queue) {
    const Seconds cost = examiner.examine(std::move(deed), sides, queue);
    if (Budget::Turn turn; credit.has_credit()) credit.allows(turn, cost);
    if (!credit.has_credit()) stop_examining();
  }

  void on(const CopyQueued& queued) {
    const CopyPlan& plan = queued.plan;
    const AllocationPtr& to = plan.to.allocation;
    if (plan.faulty || !to || to->space != Space::device) return;
    const bool is_upload = plan.is_upload() && !plan.copy.is_memset;
    std::erase_if(weights, [&](const Weights& each) { return each.buffer == to; });
    if (!is_examining()) examiner.forget(*to);
    if (!is_examining() && !(is_upload && can_be_nan(to->elements.type))) return;

    using enum Deed::Kind;
    const Deed deed{plan.copy.is_memset ? memset
                    : is_upload         ? upload
                                        : copy,
                    plan.stack, Moment::now(reporter.launches())};
    const bool is_whole = plan.bytes() >= to->payload().bytes();
    if (is_upload && is_whole && can_be_nan(to->elements.type) && plan.host_side_is_settled() &&
        (plan.bytes() <= kLargestUploadForCpu || plan.copy.is_emulated)) {
      const Job job = Census::job(plan.copy.from.extent, to->elements.type);
      if (job.extent.address % format_of(real_type(to->elements.type)).bytes == 0) {
        return probes.scan_on_cpu(job, [=, this](const ScanResult& scan) {
          examiner.take(deed, to, {job, scan.counts});
        });
      }
    }
    // The bytes of an emulated copy have yet to move. The next operation that reads them has them examined.
    const bool may_probe =
        plan.has_room && !plan.copy.is_emulated &&
        (is_examining() || (is_whole && (plan.bytes() > kLargestUploadForCpu ||
                                         upload_turns[plan.stack].take(looks, Budget::cost_of_job(0)))));
    boost::container::small_vector<Computed::Side, 2> sides{{to, false, true, is_whole}};
    if (!is_upload && plan.from.allocation) sides.push_back({plan.from.allocation, true, false, false});
    examine(deed, {sides.data(), sides.size()}, may_probe ? plan.copy.queue : Queue{});
  }

  void on_answer(const Version& version, const AllocationPtr& buffer) {
    const Deed& deed = *version.deed;
    scales_loss |= deed.moment.is_backward && version.census->type == DataType::f16;
    if (version.nan && deed.kind == Deed::Kind::upload && version.nan->was_long_finite) odd_upload = version.nan;
    if (!version.is_weights()) return;
    if (!version.nan) return remember_weights(buffer, deed.stack);
    const bool has_diverged = &version.nan->cause() != version.nan.get();
    if (is_telling(version) && !deed.only_places_values() && (version.has_spread() || has_diverged))
      report(version, {Damage::Kind::weights, deed.stack, deed.moment});
  }

  // A loss scaler lets gradients overflow, and then skips the step, so that nothing of them reaches the next.
  bool is_telling(const Version& version) const {
    const Birth& nan = *version.nan;
    return nan.is_certain && !nan.is_of_poison && nan.cause().looks_unmeant() &&
           !(scales_loss && nan.cause().deed->moment.is_backward && version.turns < 2);
  }

  void report(const Version& version, const Damage& damage) {
    has_spoken = true;
    if (!std::exchange(version.nan->cause().is_reported, true))
      reporter.report(tell_story(*version.nan, version.path, damage, *this));
  }

  void on(const CopyBegins& begins) {
    const CopyPlan& plan = begins.plan;
    const AllocationPtr& from = plan.from.allocation;
    if (!plan.is_download() || plan.faulty || !from || !plan.has_room || !plan.copy.queue.reaches(*from) ||
        plan.bytes() != from->bytes || from->bytes > kLargestResult || plan.stack->origin == Origin::vendor) {
      return;
    }
    const std::shared_ptr<const Version> version = is_examining() ? examiner.version_of(*from) : nullptr;
    const bool is_known = version && version->examined_as;
    const DataType type = is_known ? *version->examined_as : from->elements.type;
    if (!can_be_nan(type) || !(is_known || fetches[plan.stack].turn.take(looks, Budget::cost_of_job(from->bytes))))
      return;
    const Damage damage{Damage::Kind::result, plan.stack, Moment::now(reporter.launches())};
    // The version may be out of date, as after a write through a pointer in memory.
    const auto read = [=, this](const Scan& scan) {
      const Census census(scan.jobs[0], scan.result(0).counts);
      const bool agrees = is_known && version->nan && version->census->nans == census.nans;
      if (agrees || !is_known || !version->has_guessed_type) fetched(census, agrees ? version.get() : nullptr, damage);
    };
    probes.scan(plan.copy.queue, {Census::job(from->whole(), type)}, read, Probes::Need::optional);
  }

  // A measure may be undefined now and then, so a finding is held until its NaN has lasted.
  void fetched(const Census& census, const Version* version, const Damage& damage) {
    Watch& watch = fetches[damage.stack];
    if (!census.is_all_nan()) {
      if (const std::optional<size_t> id = std::exchange(watch.held, {})) reporter.withdraw(*id);
      return census.nans == 0 ? watch.found_finite(damage.moment) : void(watch.finite = watch.spoilt = 0);
    }
    const Birth* birth = version != nullptr && version->nan->is_certain ? &version->nan->cause() : nullptr;
    const bool was_long_finite = watch.finite >= kFetchesToBeLongFinite;
    if (birth != nullptr ? birth->is_reported || !is_telling(*version) || !(was_long_finite || version->has_spread())
                         : !was_long_finite || !may_guess()) {
      return;
    }
    if (watch.spoilt++ == 0) {
      watch.birth = birth != nullptr ? version->nan : nullptr;
      watch.first_spoilt = damage.moment;
      watch.held = reporter.hold(birth != nullptr ? tell_story(*version->nan, version->path, damage, *this)
                                                  : tell_unseen(watch, damage));
    }
    const bool is_next_step = damage.moment.backward_passes != watch.first_spoilt.backward_passes;
    if (watch.spoilt > kSpoiltFetchesForgiven || (birth != nullptr && is_next_step)) release(watch);
  }

  void release(const Watch& watch) {
    const bool is_news = watch.birth ? !std::exchange(watch.birth->cause().is_reported, true) : !has_spoken;
    if (watch.held && is_news) reporter.release(*watch.held);
    has_spoken |= watch.held.has_value();
  }

  // One fault gets one finding, and a NaN of unknown birth may be that of another, such as a read of poison.
  bool may_guess() const { return !has_spoken && reporter.sink().tally()[Counter::errors] == 0; }

  Finding tell_unseen(const Watch& watch, const Damage& damage) const {
    const bool is_upload_to_blame = odd_upload && odd_upload->deed->moment.launch >= watch.safe_launch;
    return is_upload_to_blame ? tell_story(*odd_upload, {}, damage, *this)
                              : tell_gap(watch.last_finite, watch.safe_launch, damage, *this);
  }

  void remember_weights(const AllocationPtr& buffer, const Stack* updated_at) {
    std::erase_if(weights, [&](const Weights& each) { return !each.buffer->is_live() || each.buffer == buffer; });
    if (weights.size() < kMaxJobs && model.outlasts_queued_work(*buffer)) weights.push_back({buffer, updated_at});
  }

  void look_at_weights(Queue queue) {
    if (weights.empty() || coarse_now() - looked_at < kTimeBetweenLooks || !may_guess()) return;
    looked_at = coarse_now();
    std::vector<Job> jobs;
    std::vector<const Stack*> writers;
    const Moment moment = Moment::now(reporter.launches());
    const bool is_training = moment.backward_passes != weights_watch.last_finite.backward_passes;
    for (const auto& [buffer, updated_at] : weights) {
      const bool is_still_weights = buffer->is_live() && (is_training || buffer->written_at == updated_at);
      if (!is_still_weights || !queue.reaches(*buffer) || !can_be_nan(buffer->elements.type)) continue;
      jobs.push_back(
          Census::job({buffer->address, std::min(buffer->bytes, kWeightBytesLookedAt)}, buffer->elements.type));
      writers.push_back(updated_at);
    }
    const auto read = [this, writers, moment](const Scan& scan) {
      uint64_t nans = 0;
      for (size_t i = 0; i < writers.size(); ++i) {
        const Census census(scan.jobs[i], scan.result(i).counts);
        nans += census.nans;
        // A few may be marks.
        if (2 * census.nans <= census.elements || !may_guess()) continue;
        has_spoken = true;
        withdraw_held();
        reporter.report(tell_unseen(weights_watch, {Damage::Kind::weights, writers[i], moment}));
      }
      if (nans == 0) weights_watch.found_finite(moment);
    };
    if (!jobs.empty()) probes.scan(queue, std::move(jobs), read, Probes::Need::optional);
  }

  void withdraw_held() {
    fetches.for_each([&](const Stack* /*site*/, const Watch& watch) {
      if (watch.held) reporter.withdraw(*watch.held);
    });
    fetches.clear();
  }

  void on(const ProgramEnds& end) {
    fetches.for_each([&](const Stack* /*site*/, const Watch& watch) {
      const bool was_never_finite = watch.finite == 0;
      if (watch.held && (end.status != 0 || was_never_finite || watch.spoilt > kLastSpoiltFetchesForgiven))
        release(watch);
    });
  }

  void on(const Forked&) { fetches.clear(); }

  Examiner examiner{*this, [this](const Version& version, const AllocationPtr& buffer) { on_answer(version, buffer); }};
  Budget credit{0, Budgets::kScanCredit};
  Budget looks = Budgets::part(options, Budgets::kForResults, Budgets::kSmallCredit);
  SiteTable<Watch> fetches;
  SiteTable<SiteTurn> upload_turns;
  std::vector<Weights> weights;
  Watch weights_watch;
  Clock::time_point looked_at;
  std::shared_ptr<const Birth> odd_upload;  // the latest with a NaN, from a place whose uploads used to have none
  bool scales_loss = false;
  bool has_spoken = false;
};

}  // namespace

template <>
CheckMaker make_check<"non-finite"_check> = [](const Checker& check) {
  return check.options.non_finite != Examination::off ? listening<NonFinite>(check) : nullptr;
};

}  // namespace gpucheck
