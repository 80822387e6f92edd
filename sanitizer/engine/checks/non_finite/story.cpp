#include "engine/checks/non_finite/story.hpp"

namespace gpucheck {
namespace {

std::string_view what_was_spoilt(const Damage& damage) {
  return damage.kind == Damage::Kind::result ? "a result" : "values that are updated on every step, such as weights";
}

std::string moment_text(const Moment& moment) {
  if (moment.step() == 0) return fmt::format("at launch {}", moment.launch);
  return fmt::format("in {}step {}", moment.is_backward ? "the backward pass of " : "", moment.step());
}

std::string census_text(const Census& census) {
  return fmt::format("{} in {} of {}", census.nans != 0 ? "NaN" : "infinity",
                     census.nans != 0 ? census.nans : census.infinities, count_of(census.elements, "element"));
}

std::string_view remedy_for(const Birth& cause) {
  const Deed& deed = *cause.deed;
  const bool is_nan = cause.census.nans != 0;
  if (deed.kind == Deed::Kind::upload) return "find the sample in the input data, and drop it or fill its gaps.";
  if (cause.is_masked_softmax())
    return "a row is masked throughout. Let every row see something, such as its own position, or mask with a large "
           "finite number.";
  if (deed.has_in_name({"log"}) && !deed.has_in_name({"logit", "max"}) &&
      (is_nan || cause.census.negative_infinities != 0))
    return "it took the logarithm of 0 or less. Use log_softmax or xlogy, or clamp the argument to a small positive "
           "number.";
  if (deed.has_in_name({"sqrt"}) || (is_nan && deed.has_in_name({"pow_", "acos", "asin"})))
    return "the argument left the function's domain. Clamp it, and keep it away from 0 under a root.";
  if (deed.has_in_name({"DivFunctor", "div_", "divide", "reciprocal"})) {
    return deed.moment.is_backward
               ? "a gradient divides by 0, as that of a root, a norm or a logarithm does at 0. Add a small epsilon "
                 "inside the function."
               : "it divided by 0. Add a small epsilon to the divisor, or deal with the empty case.";
  }
  if (!is_nan && cause.census.type == DataType::f16)
    return "float16 overflows above 65,504. Compute this in float32 or bfloat16, or scale its inputs down.";
  if (is_nan && !cause.infinity && cause.overflow_in_step)
    return "other values of this step had already overflowed, so the weights have most likely diverged. Lower the "
           "learning rate or clip the gradients.";
  if (!is_nan)
    return "the values have grown out of range. Subtract the maximum before an exponential; if weights diverged, lower "
           "the learning rate or clip the gradients.";
  return cause.infinity ? "it met an infinity, and 0 times that, or the difference of two, is NaN. Select with where "
                          "instead of multiplying, or mask with a large finite number."
                        : "look for 0 / 0, or for the logarithm or the root of a negative number.";
}

}  // namespace

Finding tell_story(const Birth& nan, std::span<const Version::Stop> path, const Damage& damage, const Checker& check) {
  const Birth& cause = nan.cause();
  const Deed& deed = *cause.deed;
  const std::string_view beginning = deed.kind == Deed::Kind::upload ? "an upload brought in a NaN, which"
                                     : &cause == &nan ? "an operation made a NaN of numbers that had none, which"
                                                      : "an operation made an infinity, and the NaN that came of it";
  Finding found = check.finding(deed.stack, fmt::format("{} spoilt {}", beginning, what_was_spoilt(damage)),
                                std::string(remedy_for(cause)));
  found.launch = deed.moment.launch;
  if (!deed.name.empty()) found.kernel = KernelPlace{deed.name};
  found.place = deed.moment;
  found.buffer = cause.buffer;
  const std::shared_ptr<const Allocation> holder = cause.holder.lock();
  found.buffer->is_live = holder && holder->is_live();
  if (deed.kind == Deed::Kind::upload || cause.allocated_at == nullptr || deed.stack == nullptr ||
      users_line(*cause.allocated_at) != users_line(*deed.stack)) {
    found.allocated_at = cause.allocated_at;
  }
  found.noticed_at = damage.stack;
  found.notes.push_back(fmt::format("It left {}, {}.", census_text(cause.census), moment_text(deed.moment)));
  found.sites_heading = "Its story:";
  const auto add_stop = [&](const ModelLine& line, const std::string& text) {
    const bool is_named = line.module != nullptr && !line.module->path.empty();
    found.sites.emplace_back(is_named ? fmt::format("{}, in {}", text, line.module->path) : text, line.stack);
  };
  if (const auto& overflow = cause.overflow_in_step; overflow && !cause.infinity)
    add_stop(overflow->deed->line(), "earlier in the step, " + census_text(overflow->census));
  if (deed.moment.is_backward && deed.forward_at.stack != nullptr)
    add_stop(deed.forward_at, "the gradient goes back to this result of the forward pass");
  if (&cause != &nan) add_stop(deed.line(), census_text(cause.census));
  for (const auto& [line, census] : path) add_stop(line, census_text(census));
  return found;
}

Finding tell_gap(const Moment& last_finite, uint64_t safe_launch, const Damage& damage, const Checker& check) {
  Finding found = check.finding(
      damage.stack, fmt::format("a NaN spoilt {}, and began in work that was not examined", what_was_spoilt(damage)),
      fmt::format("run the program again with the same seed, as `gpucheck --non-finite-from={} PROGRAM`. That names "
                  "the operation, and does not slow the steps before.",
                  std::max<uint64_t>(safe_launch, 1)));
  found.place = ModelPlace{};  // where it began is the very thing that is not known
  found.notes.push_back(
      fmt::format("It was last seen finite {}, and was NaN {}.", moment_text(last_finite), moment_text(damage.moment)));
  return found;
}

}  // namespace gpucheck
