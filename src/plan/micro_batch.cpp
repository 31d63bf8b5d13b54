#include "plan/micro_batch.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cluster/ranks.h"
#include "plan/plan.h"

namespace rectifier::plan {
namespace {

/// The most images of a batch that any rank has.
int largest_share(const Job& job) {
  return job.part != nullptr ? job.part->slots.front().size() : job.options.batch;
}

size_t bytes_needed(const Job& job, int images) {
  const Options& options = job.options;
  const bool summed = options.training && (sums_gradients(job, images) || job.part != nullptr);
  // The tensors of the programs that close a step, which the main one does not count.
  const int closing = (summed ? (options.optimiser == Optimiser::adamw ? 3 : 2) : 0) +
                      (options.training && options.averaging > 0 ? 1 : 0);
  return estimate_bytes(lower_main(job, images).program, options.fuse) +
         closing * sizeof(float) * job.graph.parameter_count();
}

int fitting_images(const Job& job, int unit, size_t budget) {
  const int most = largest_share(job);
  if (bytes_needed(job, most) <= budget) return most;
  if (const size_t least = bytes_needed(job, unit); least > budget) {
    refuse(
        "{} needs {} MB even for {} at a time, and {} has {} MB to give; use a smaller --model, "
        "--width{} or --size.",
        job.graph.name, least >> 20, unit == 1 ? "one image" : fmt::format("{} images", unit),
        job.backend.device(), budget >> 20, unit == 1 ? "" : ", --batch");
  }
  const int units = divide_up(most, unit);
  int fits = 1;
  for (int too_many = units; too_many - fits > 1;) {
    const int middle = fits + (too_many - fits) / 2;
    (bytes_needed(job, middle * unit) <= budget ? fits : too_many) = middle;
  }
  return divide_up(units, divide_up(units, fits)) * unit;
}

}  // namespace

bool sums_gradients(const Job& job, int micro_batch) {
  return job.options.training && (micro_batch < largest_share(job) || job.options.clip > 0);
}

ProgramBuilder lower_main(const Job& job, int micro_batch) {
  ForwardPass forward = lower_forward(job, micro_batch, job.options.training);
  if (!job.options.training) return std::move(forward.builder);
  return lower_backward(job, std::move(forward), sums_gradients(job, micro_batch));
}

int choose_micro_batch(const Job& job, int unit) {
  const Options& options = job.options;
  if (options.micro_batch > 0) {
    return std::min(round_up(options.micro_batch, unit), largest_share(job));
  }
  const size_t budget = job.backend.memory_budget();
  if (options.ranks == nullptr) return fitting_images(job, unit, budget);
  const int sharers = job.backend.shares_host_memory() ? options.ranks->local_count() : 1;
  return std::ranges::min(options.ranks->each(fitting_images(job, unit, budget / sharers)));
}

}  // namespace rectifier::plan
