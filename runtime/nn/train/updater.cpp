#include "train/updater.hpp"

#include <fmt/core.h>

#include <cmath>

namespace gpucheck::nn::detail {

void require_sound(const Optimizer& optimizer, Location where) {
  const auto require = [&](bool sound, const char* setting, double value, const char* range) {
    if (!sound) throw Error(fmt::format("the optimizer's {} is {}, but it must be {}.", setting, value, range), where);
  };
  const auto require_fraction = [&](const char* setting, double value) {
    require(value >= 0 && value < 1, setting, value, "at least 0 and below 1");
  };
  const double rate = std::visit([](const auto& rule) { return rule.learning_rate; }, optimizer);
  require(rate >= 0 && std::isfinite(rate), "learning rate", rate, "finite and not negative");
  if (const auto* adam = std::get_if<Adam>(&optimizer)) {
    require_fraction("beta1", adam->beta1);
    require_fraction("beta2", adam->beta2);
    require(adam->epsilon > 0, "epsilon", adam->epsilon, "above 0");
    const double decay = adam->decoupled_weight_decay;
    require(decay >= 0 && std::isfinite(decay), "weight decay", decay, "finite and not negative");
  } else {
    require_fraction("momentum", std::get<Sgd>(optimizer).momentum);
  }
}

void require_sound(const TrainOptions& options, Location where) {
  if (!(options.clip_norm >= 0)) {
    throw Error(fmt::format("clip_norm is {}, but it must be above 0, or 0 for no limit.", options.clip_norm), where);
  }
  if (options.cosine_steps != 0 && options.cosine_steps <= options.warmup_steps) {
    throw Error(fmt::format("cosine_steps is {}, but it includes the warm-up, so it must be above warmup_steps, {}.",
                            options.cosine_steps, options.warmup_steps),
                where);
  }
}

Updater::Updater(Network& network, const Optimizer& optimizer, const TrainOptions& options, Location where)
    : model_steps_(network.clock().subview(ops::kSteps, 1)),
      pacing_{options.clip_norm, options.warmup_steps, options.cosine_steps} {
  const auto* const sgd = std::get_if<Sgd>(&optimizer);
  // These names are part of the checkpoint format.
  const std::string prefix = sgd != nullptr ? "optimizer.sgd." : "optimizer.adam.";
  steps_ = network.state(prefix + "steps", {}, ElementType::int64, where).view<int64_t>();
  for (Parameter& parameter : network.parameters()) {
    const auto state = [&](const char* name) {
      return network.state(prefix + name + parameter.name, parameter.value.shape(), ElementType::float32, where)
          .view<float>();
    };
    ops::Updated updated{parameter.value.view<float>(), parameter.gradient.view<float>(), {}, {}};
    if (sgd == nullptr) {
      updated.first_moment = state("mean.");
      updated.second_moment = state("square.");
    } else if (sgd->momentum != 0) {
      updated.first_moment = state("momentum.");
    }
    parameters_.push_back(updated);
  }
  if (pacing_.clip_norm != 0) {
    squares_ = Buffer<float>::zeros(ops::count_chunks(parameters_), network.stream(), where);
    squares_.set_name("optimizer.squares");
  }
  if (pacing_.clip_norm != 0 || pacing_.warmup_steps != 0 || pacing_.cosine_steps != 0) {
    factors_ = Buffer<float>::uninitialized(ops::kFactorFields, network.stream(), where);
    factors_.set_name("optimizer.factors");
  }
}

void Updater::update(const Optimizer& optimizer, const Stream& stream) {
  if (!squares_.empty()) ops::square_gradients(squares_.view(), parameters_, stream);
  if (!factors_.empty()) ops::pace(factors_.view(), squares_.view(), model_steps_, pacing_, stream);
  if (const auto* adam = std::get_if<Adam>(&optimizer)) {
    return ops::update(parameters_, *adam, steps_, factors_.view(), stream);
  }
  ops::update(parameters_, std::get<Sgd>(optimizer), factors_.view(), stream);
}

}  // namespace gpucheck::nn::detail
