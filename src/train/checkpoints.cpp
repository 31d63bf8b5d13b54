#include "train/checkpoints.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "base/error.h"

namespace rectifier::train {
namespace {

namespace fs = std::filesystem;

constexpr double guessed_bytes_per_second = 1e9;

constexpr std::array slots{std::pair(plan::Slot::velocity, &model::Model::velocities),
                           std::pair(plan::Slot::squares, &model::Model::squares),
                           std::pair(plan::Slot::average, &model::Model::averages)};

std::vector<int> parameters_with(plan::Slot slot, const plan::Engine& engine,
                                 const model::Graph& graph) {
  std::vector<int> parameters;
  for (int index = 0; index < std::ssize(graph.parameters); ++index) {
    if (engine.has(slot, index)) parameters.push_back(index);
  }
  return parameters;
}

/// Without a branch, and in blocks of a fixed size, so that it runs at the speed of memory.
bool all_finite(std::span<const float> numbers) {
  constexpr size_t block = 64;
  // Only an exponent of all ones carries into the sign bit.
  const auto carry = [](float number) {
    return (std::bit_cast<uint32_t>(number) & 0x7F800000U) + 0x00800000U;
  };
  uint32_t carries = 0;
  for (; numbers.size() >= block; numbers = numbers.subspan(block)) {
    for (const float number : numbers.first<block>()) carries |= carry(number);
  }
  for (const float number : numbers) carries |= carry(number);
  return carries >> 31 == 0;
}

}  // namespace

void restore(plan::Engine& engine, const model::Model& saved, const fs::path& file) {
  engine.load_weights(saved.weights);
  for (const auto& [slot, member] : slots) {
    const model::SlotValues& kept = saved.*member;
    if (!std::ranges::includes(kept.parameters, parameters_with(slot, engine, saved.graph))) {
      refuse("{} lacks the optimiser's state; put the run's own file and config.toml back.",
             file.string());
    }
    engine.load(slot, kept.values);
  }
}

Checkpoints::Checkpoints(RunFiles files, const Recipe& recipe, model::Model model,
                         const plan::Engine& engine, Publish publish)
    : files_(std::move(files)),
      model_(std::move(model)),
      engine_(engine),
      publish_(std::move(publish)),
      longest_interval_(recipe.checkpoint_seconds),
      share_(recipe.checkpoint_share),
      // Weights, velocities and the best weights.
      cost_(3.0 * sizeof(float) * static_cast<double>(model_.graph.parameter_count()) /
            guessed_bytes_per_second) {}

bool Checkpoints::overdue() const { return since_save_.seconds() >= longest_interval_; }

bool Checkpoints::affordable() const { return cost_ <= share_ * (since_save_.seconds() + cost_); }

void Checkpoints::mark_best(int epoch) {
  unsaved_best_ = epoch;
  held_ = false;
}

void Checkpoints::hold_best() {
  if (unsaved_best_ == 0 || held_) return;
  const model::ValueSource weights = predicting_weights();
  held_weights_.resize(model_.graph.parameters.size());
  for (size_t i = 0; i < held_weights_.size(); ++i) {
    const model::Values values = weights(static_cast<int>(i));
    held_weights_[i].assign(values.numbers.begin(), values.numbers.end());
  }
  held_ = true;
}

void Checkpoints::save(const State& state) {
  const Stopwatch watch;
  const fs::path staged = files_.staged_best(unsaved_best_);
  try {
    if (unsaved_best_ > 0) write_best(staged);
    // A finished checkpoint holds no times, so the table could not be made from it later.
    if (state.finished) publish_(state);
    write_last(state);
  } catch (...) {
    std::error_code ignored;
    fs::remove(staged, ignored);
    throw;
  }
  if (unsaved_best_ > 0) fs::rename(staged, files_.best());
  fs::remove(files_.source());
  if (!state.finished) publish_(state);
  mark_best(0);
  cost_ = watch.seconds();
  since_save_.restart();
}

void Checkpoints::rescue_best() {
  if (held_) write_best(files_.best());
}

model::ValueSource Checkpoints::checked(model::ValueSource source) const {
  return [this, source = std::move(source)](int index) {
    model::Values values = source(index);
    if (!all_finite(values.numbers)) throw NotFinite(model_.graph.parameters[index].name);
    return values;
  };
}

model::ValueSource Checkpoints::predicting_weights() const {
  return checked([this](int index) { return engine_.predicting_weights(index); });
}

model::SlotValues Checkpoints::slot(plan::Slot which) const {
  return {parameters_with(which, engine_, model_.graph),
          checked([this, which](int index) { return engine_.values(which, index); })};
}

void Checkpoints::write_best(const fs::path& path) const {
  model::Model best = model_;
  best.weights = predicting_weights();
  if (held_) best.weights = [this](int index) { return model::Values{held_weights_[index]}; };
  best.extra["epoch"] = std::to_string(unsaved_best_);
  model::save_model(path, best);
}

void Checkpoints::write_last(const State& state) const {
  model::Model last = model_;
  if (state.finished) {
    last.weights = predicting_weights();
  } else {
    last.weights = checked([this](int index) { return engine_.weights(index); });
    for (const auto& [which, member] : slots) last.*member = slot(which);
  }
  last.extra.merge(to_metadata(state));
  model::save_model(files_.last(), last);
}

}  // namespace rectifier::train
