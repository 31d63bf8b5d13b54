#include "backend/cuda/tuner.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/hopper/convolution.h"
#include "backend/cuda/kernels/jobs.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"

namespace rectifier::backend::cuda {
namespace {

/// Below this many multiply-adds, a launch takes longer than the work.
constexpr int64_t worth_timing = 200'000'000;
constexpr size_t library_shortlist = 6;
/// Rivals differ by their rounding, which is under 1% in bf16.
constexpr double most_disagreement = 0.03;
constexpr double most_fp32_error = 1e-4;

/// Inference that stops short of the softmax is planned anew for each size of picture, dozens of
/// times, and timing would take longer than all its work.
bool is_worth_timing(const Program& program, const ProductPass& pass) {
  const bool lasts = program.training || std::holds_alternative<Softmax>(program.operations.back());
  return lasts && pass.product.multiply_adds() * program.batch >= worth_timing;
}

/// Some of cuDNN's fp32 engines lose half their digits without saying so. Only a trial against our
/// direct kernel tells which.
bool needs_yardstick(const Program& program, const ProductPass& pass) {
  return pass.product.kind == ProductKind::convolution &&
         program.type(pass.input) == ElementType::f32;
}

bool may_match(std::string_view family, std::string_view wanted) {
  return family.starts_with(wanted) || wanted.starts_with(family);
}

std::string label_of(const Program& program, std::span<const Operation> operations,
                     const ProductPass& pass) {
  const auto& [kind, input, output, kernel, stride, pad, groups] = pass.product;
  std::string label = describe(operations.front());
  for (const Operation& later : operations.subspan(1)) label += " + " + describe(later);
  return fmt::format("{} from {}x{}x{}x{} stride {} pad {} groups {} {}>{}", label, program.batch,
                     input.height, input.width, input.channels, stride, pad, groups,
                     name_of(program.type(pass.input)), name_of(program.type(pass.result())));
}

/// Runs a product, and then the job for the operations after it. A product that has no memory of
/// its own goes into the first of their maps that has, and they work in place there.
Job followed_by(const Job& product, TensorId between, const Job& rest,
                const std::vector<TensorId>& maps) {
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    std::vector<void*> addresses(frame.addresses.begin(), frame.addresses.end());
    for (const TensorId map : maps) {
      if (addresses[between] == nullptr) addresses[between] = addresses[map];
    }
    product.enqueue(queue, {addresses, frame.scratch});
    rest.enqueue(queue, {addresses, frame.scratch});
  };
  return {product.name, enqueue, std::max(product.scratch_bytes, rest.scratch_bytes),
          1 + rest.operation_count};
}

std::vector<TensorId> maps_written(const Program& program, std::span<const Operation> operations) {
  std::vector<TensorId> maps;
  for (const Operation& operation : operations) {
    std::ranges::copy_if(writes(operation), std::back_inserter(maps),
                         [&](TensorId tensor) { return program.tensors[tensor].batched; });
  }
  return maps;
}

/// The largest relative distance between two jobs' results; infinite if one has a NaN.
double disagreement(const std::vector<std::vector<double>>& results,
                    const std::vector<std::vector<double>>& expected) {
  double worst = 0;
  for (size_t tensor = 0; tensor < expected.size(); ++tensor) {
    double errors = 0;
    double squares = 0;
    for (size_t i = 0; i < expected[tensor].size(); ++i) {
      errors += std::pow(results[tensor][i] - expected[tensor][i], 2);
      squares += std::pow(expected[tensor][i], 2);
    }
    if (std::isnan(errors)) return INFINITY;
    if (errors > 0) worst = std::max(worst, std::sqrt(errors / squares));
  }
  return worst;
}

/// The jobs take turns, since the GPU's clock falls as it warms. Only close rivals get more turns.
std::vector<double> time_in_turns(const Trial& trial, const std::vector<Job>& jobs) {
  constexpr int turns = 3;
  std::vector<double> seconds;
  seconds.reserve(jobs.size());
  for (const Job& job : jobs) seconds.push_back(trial.seconds(job, 1));
  const double best = std::ranges::min(seconds);
  const int repeats = std::clamp(static_cast<int>(1e-3 / best), 1, 16);
  std::vector<double> means(jobs.size());
  for (int turn = 0; turn < turns; ++turn) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      const bool close = seconds[i] < 1.3 * best + 2e-5;
      means[i] += (close ? trial.seconds(jobs[i], repeats) : seconds[i]) / turns;
    }
  }
  return means;
}

}  // namespace

Tuner::Tuner(const cudaDeviceProp& device, DeviceMemory& memory, const Queue& queue)
    : hopper_(device.major == 9 && device.minor == 0),
      wanted_(environment("RECTIFIER_CUDA_KERNELS")),
      traces_(!environment("RECTIFIER_CUDA_TRACE").empty()),
      memory_(memory),
      queue_(queue),
      choices_(fmt::format("{}, {} multiprocessors, cuDNN {}, cuBLASLt {}{}{}", device.name,
                           device.multiProcessorCount, Cudnn::version(), Cublas::version(),
                           wanted_.empty() ? "" : ", only ", wanted_),
               cache_folder() / "gpu") {}

Job Tuner::choose(const Target& target, std::span<const Operation> operations,
                  const ProductPass& pass) {
  const size_t fused = hopper_ ? hopper::operations_taken(target, operations) : 0;
  const Problem problem{target, operations.first(std::max<size_t>(fused, 1)), pass, fused > 0};
  const std::string label = label_of(target.program, problem.operations, pass);

  std::optional<Job> job;
  if (const auto known = choices_.find(label)) job = first(problem, *known);
  const bool times =
      !job && (is_worth_timing(target.program, pass) || needs_yardstick(target.program, pass));
  if (times) job = fastest(problem, label);
  const bool timed = times && job;
  if (!job) job = first(problem, wanted_);
  if (!job) job = first(problem, "");
  if (!job) return portable_job(target, operations);
  choices_.use(label, job->name, timed);
  return *job;
}

std::vector<Job> Tuner::library_jobs(const Problem& problem, const std::string& wanted,
                                     size_t most) {
  const Program& program = problem.target.program;
  const Product& product = problem.pass.product;
  std::vector<Job> jobs;
  if (Cublas::takes(product) && may_match(Cublas::family, wanted)) {
    jobs = cublas_.jobs(program, problem.pass, wanted, most);
  }
  const bool has_enough = most == 1 && !jobs.empty();
  if (product.kind == ProductKind::convolution && may_match(Cudnn::family, wanted) && !has_enough) {
    std::ranges::move(cudnn_.jobs(program, problem.pass, wanted, most), std::back_inserter(jobs));
  }
  if (const auto later = problem.operations.subspan(1); !later.empty()) {
    const Job rest = portable_job(problem.target, later);
    const std::vector<TensorId> maps = maps_written(program, later);
    for (Job& job : jobs) job = followed_by(job, problem.pass.result(), rest, maps);
  }
  return jobs;
}

std::vector<Job> Tuner::own_jobs(const Problem& problem, const std::string& wanted) {
  if (!problem.suits_hopper) return {};
  return hopper::convolution_jobs(problem.target, problem.operations, wanted);
}

std::vector<Job> Tuner::candidates(const Problem& problem, const std::string& wanted) {
  std::vector<Job> jobs = library_jobs(problem, wanted, library_shortlist);
  std::ranges::move(own_jobs(problem, wanted), std::back_inserter(jobs));
  return jobs;
}

std::optional<Job> Tuner::first(const Problem& problem, const std::string& wanted) {
  std::vector<Job> jobs = own_jobs(problem, wanted);
  if (jobs.empty()) jobs = library_jobs(problem, wanted, 1);
  return jobs.empty() ? std::nullopt : std::optional(jobs.front());
}

std::vector<Job> Tuner::sound_jobs(const Problem& problem, const std::string& label,
                                   const Trial& trial, const std::vector<Job>& jobs) const {
  const bool exact = needs_yardstick(problem.target.program, problem.pass);
  const Job yardstick = exact ? portable_job(problem.target, problem.operations) : jobs.front();
  const auto expected = trial.results(yardstick);
  std::vector<Job> sound;
  for (const Job& job : jobs) {
    const double error = disagreement(trial.results(job), expected);
    if (traces_) fmt::print(stderr, "{}\t{}\tdiffers by {:.1e}\n", label, job.name, error);
    if (!exact && error > most_disagreement) {  // neither is known to be the right one
      fail("On this GPU, {} and {} disagree about \"{}\"; please report it, and use --device cpu.",
           job.name, yardstick.name, label);
    }
    if (!exact || error <= most_fp32_error) sound.push_back(job);
    if (!sound.empty() && !is_worth_timing(problem.target.program, problem.pass)) break;
  }
  return sound.empty() ? std::vector{yardstick} : sound;
}

std::optional<Job> Tuner::fastest(const Problem& problem, const std::string& label) {
  const Program& program = problem.target.program;
  std::vector<Job> jobs = candidates(problem, wanted_);
  if (jobs.empty() && !wanted_.empty()) jobs = candidates(problem, "");
  if (jobs.empty()) return {};
  const Trial trial(program, problem.operations,
                    std::ranges::max(jobs, {}, &Job::scratch_bytes).scratch_bytes, memory_, queue_);
  if (!trial.possible()) return {};
  jobs = sound_jobs(problem, label, trial, jobs);
  if (!is_worth_timing(program, problem.pass)) return jobs.front();

  const std::vector<double> seconds = time_in_turns(trial, jobs);
  const auto work = static_cast<double>(problem.pass.product.multiply_adds() * program.batch);
  for (size_t i = 0; i < jobs.size() && traces_; ++i) {
    fmt::print(stderr, "{}\t{}\t{:.1f} us\t{:.0f} TFLOP/s\n", label, jobs[i].name, seconds[i] * 1e6,
               2e-12 * work / seconds[i]);
  }
  return jobs[std::ranges::min_element(seconds) - seconds.begin()];
}

}  // namespace rectifier::backend::cuda
