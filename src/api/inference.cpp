#include "api/inference.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>

#include "api/job.h"
#include "api/ranks.h"
#include "base/error.h"
#include "data/sharing.h"
#include "train/clock.h"

namespace rectifier::api {
namespace {

constexpr double least_gpu_work = 1e11;  // multiply-adds

void refuse_skipped(std::span<const data::Skipped> skipped) {
  if (skipped.empty()) return;
  refuse("{} {}; repair or remove it, or leave out --strict.", skipped.front().path,
         skipped.front().reason);
}

void require_finite(std::span<const float> probabilities) {
  if (std::ranges::any_of(probabilities, [](float value) { return !std::isfinite(value); })) {
    refuse("The model's outputs are not finite, so its weights are damaged; use another model.");
  }
}

/// "auto" means the CPU for a job that it finishes before a GPU would have started.
Compute suited_to_size(Compute compute, double multiply_adds) {
  if (compute.device.value_or("auto") == "auto" && multiply_adds < least_gpu_work)
    compute.device = "cpu";
  return compute;
}

std::vector<const model::Model*> models_of(const Inference& inference) {
  std::vector<const model::Model*> models{&inference.model};
  for (const model::Model& member : inference.with) models.push_back(&member);
  return models;
}

/// A score that leaves out much of the data would mislead.
void require_most_read(const data::Dataset& dataset, const Scored& scored) {
  const std::vector<data::Skipped>& unreadable = scored.skipped;
  if (unreadable.size() * 10 > dataset.items.size()) {
    refuse(
        "{} of {} images cannot be read, which is over a tenth (the first, {}, {}); repair or "
        "remove them.",
        unreadable.size(), dataset.items.size(), unreadable.front().path,
        unreadable.front().reason);
  }
  std::vector<bool> read(dataset.classes.size());
  for (const evaluate::ImageOutcome& outcome : scored.outcomes) read[outcome.label] = true;
  for (const data::Item& item : dataset.items) {
    if (read[item.label]) continue;
    refuse("No image of class '{}' can be read, such as {}; repair or remove them.",
           dataset.classes[item.label], item.name);
  }
}

}  // namespace

void require_same_job(const Inference& inference, ThreadPool& pool) {
  const cluster::Ranks& ranks = inference.ranks;
  constexpr std::array views{"center", "ten", "map", "dense"};
  ranks.require_same("settings",
                     fmt::format("--views {}\n--scales {}\n{} --with\n{}--strict\n",
                                 views.at(static_cast<size_t>(inference.protocol.views)),
                                 fmt::join(inference.protocol.scales, ","), inference.with.size(),
                                 inference.strict ? "" : "no "));
  for (const model::Model* model : models_of(inference)) require_same_model(*model, ranks);
  data::require_same_images(inference.dataset, ranks, pool);
}

data::Dataset list_images(const std::vector<std::filesystem::path>& paths,
                          const cluster::Ranks& ranks, ThreadPool& pool, Observer& observer) {
  data::Dataset images;
  ranks.in_turn(
      [&] { images = data::list_images(paths, pool, [&] { stop_if_requested(observer); }); });
  return images;
}

void infer(const Inference& inference, ThreadPool& pool, Observer& observer, Receiver receive) {
  if (inference.strict) refuse_skipped(inference.dataset.skipped);
  Kept own;
  Kept& kept = inference.kept != nullptr ? *inference.kept : own;
  if (!kept.ensemble) {
    const std::span<const std::string> classes =
        inference.classes.empty() ? inference.model.classes : inference.classes;
    kept.ensemble.emplace(models_of(inference), classes, inference.protocol, inference.features);
  }
  const int64_t total = std::ssize(inference.dataset.items);
  if (!kept.backend) {
    const double work = static_cast<double>(total) * kept.ensemble->multiply_adds();
    const Compute compute =
        inference.kept != nullptr ? inference.compute : suited_to_size(inference.compute, work);
    kept.backend = open_backend(compute, pool, observer, inference.ranks);
  }

  int64_t done = 0;
  train::Ticker ticker;
  const auto hand_over = [&](const evaluate::Results& results) {
    if (results.items.empty() && results.skipped.empty()) return;
    if (inference.strict) refuse_skipped(results.skipped);
    require_finite(results.probabilities);
    receive(results);
    done += std::ssize(results.items) + std::ssize(results.skipped);
    if (ticker.due() || done == total) observer.progress({inference.task, done, total});
  };
  const cluster::Ranks& ranks = inference.ranks;
  const auto end_round = [&](const evaluate::Results& own) {
    const std::vector<std::string> all = ranks.gather(ranks.first() ? "" : evaluate::pack(own));
    if (ranks.first()) {
      hand_over(own);
      for (const std::string& packed : std::span(all).subspan(1))
        evaluate::unpack(packed, hand_over);
    }
    stop_if_requested(observer);
  };
  kept.ensemble->run(inference.dataset, *kept.backend, pool, end_round,
                     {ranks.index(), ranks.count()});
}

std::vector<SkippedFile> infer_on_files(const Inference& inference, ThreadPool& pool,
                                        Observer& observer, Receiver receive) {
  require_same_job(inference, pool);
  for (const std::string& note : inference.dataset.notes) observer.warning(note);
  std::vector<SkippedFile> skipped;
  const auto skip = [&](std::span<const data::Skipped> files) {
    for (const data::Skipped& file : files) {
      warn_of_skipped({file}, observer);
      skipped.push_back({file.path, file.reason});
    }
  };
  infer(inference, pool, observer, [&](const evaluate::Results& results) {
    skip(results.skipped);
    receive(results);
  });
  if (inference.ranks.first()) skip(inference.dataset.skipped);
  return skipped;
}

Scored score(const Inference& inference, ThreadPool& pool, Observer& observer, Receiver receive) {
  const data::Dataset& dataset = inference.dataset;
  Scored scored;
  std::optional<evaluate::LogitSums> exact;
  infer(inference, pool, observer, [&](const evaluate::Results& results) {
    for (size_t row = 0; row < results.items.size(); ++row) {
      const uint32_t item = results.items[row];
      scored.outcomes.push_back(
          evaluate::outcome_of(item, dataset.items[item].label, results.probabilities_of(row)));
    }
    std::ranges::copy(results.skipped, std::back_inserter(scored.skipped));
    if (results.totals) (exact ? *exact : exact.emplace()).add(*results.totals);
    receive(results);
  });
  if (!inference.ranks.first()) return scored;
  require_most_read(dataset, scored);
  scored.metrics = evaluate::measure(scored.outcomes, dataset.classes, exact);
  return scored;
}

}  // namespace rectifier::api
