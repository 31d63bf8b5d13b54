#include "api/inference.h"

#include <algorithm>
#include <cmath>

#include "api/job.h"
#include "api/networks.h"
#include "base/error.h"
#include "train/clock.h"

namespace rectifier::api {
namespace {

// Enough images to make a pass over the fully connected layers' weights worth its time.
constexpr int host_batch = 64;
constexpr int device_batch = 256;
constexpr double least_gpu_work = 1e11;  // multiply-adds

void refuse_skipped(const std::vector<data::Skipped>& skipped) {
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

}  // namespace

void infer(const Inference& inference, ThreadPool& pool, Observer& observer,
           FunctionRef<void(const evaluate::Outcome&)> receive) {
  const model::Model& model = inference.model;
  if (inference.strict) refuse_skipped(inference.dataset.skipped);
  const int64_t total = std::ssize(inference.dataset.items);
  const double work = static_cast<double>(total) * static_cast<double>(model.graph.multiply_adds());
  const auto backend = open_backend(suited_to_size(inference.compute, work), pool, observer);
  const int full_batch = backend->shares_host_memory() ? host_batch : device_batch;
  const auto batch = static_cast<int>(std::min<int64_t>(total, full_batch));
  // The loader comes first, so that images are decoded while the engine plans.
  data::Loader loader = data::load_in_order(inference.dataset, view_of(model), batch, pool);
  plan::Engine engine(*backend, model.graph, model.preprocessing.normalisation, {.batch = batch});
  engine.load_weights(model.weights);

  int64_t done = 0;
  train::Ticker ticker;
  const auto pass_on = [&](const evaluate::Outcome& outcome) {
    if (inference.strict) refuse_skipped(outcome.batch.skipped);
    require_finite(outcome.probabilities);
    receive(outcome);
    done += std::ssize(outcome.batch.samples) + std::ssize(outcome.batch.skipped);
    if (ticker.due() || done == total) observer.progress({inference.task, done, total});
    stop_if_requested(observer);
    return true;
  };
  evaluate::run_pass(engine, model.graph.classes(), std::move(loader), pass_on);
}

}  // namespace rectifier::api
