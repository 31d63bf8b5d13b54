#include "rectifier/bench.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "api/job.h"
#include "api/networks.h"
#include "api/ranks.h"
#include "base/random.h"
#include "model/initialisation.h"
#include "train/clock.h"
#include "train/recipe_keys.h"
#include "train/settle.h"

namespace rectifier {
namespace {

constexpr int classes = 1000;
constexpr int most_images = 256;
constexpr int most_steps = 1'000'000;
// Low enough for any network to stay finite without a warm-up.
constexpr float rate = 1e-4F;
constexpr double warm_up_seconds = 0.5;
// In these a GPU tunes and records its work, and the CPU's inference packs its weights.
constexpr int preparing_steps = 3;
constexpr double default_seconds = 5;
constexpr int profile_rounds = 5;

/// For bytes that are uniform from 0 to 255.
model::Normalisation noise_normalisation() {
  constexpr float scale = 1 / 73.9F;
  return {.mean = {127.5F, 127.5F, 127.5F}, .scale = {scale, scale, scale}};
}

/// Images of random pixels, drawn with crops, flips and labels as training draws real ones.
class Noise {
 public:
  Noise(const data::View& view, int batch, ThreadPool& pool)
      : view_(view), images_(std::min(most_images, 2 * batch)), samples_(batch) {
    pool.parallel_for(std::ssize(images_), [&](int64_t index, int /*worker*/) {
      RandomStream random(0, Purpose::synthetic, index);
      images_[index].resize(divide_up(view.frame.bytes(), sizeof(uint32_t)));
      std::ranges::generate(images_[index], [&] { return random.bits(); });
    });
  }

  void announce(backend::Backend& backend) const {
    backend.expect_images(std::ssize(images_), images_.size() * view_.frame.bytes());
  }

  std::span<const Sample> next() {
    for (Sample& sample : samples_) {
      const size_t key = draws_ % images_.size();
      sample = {.pixels = reinterpret_cast<const uint8_t*>(images_[key].data()),
                .width = view_.frame.width,
                .height = view_.frame.height,
                .key = static_cast<int64_t>(key),
                .left = corner(view_.frame.width - view_.input.width),
                .top = corner(view_.frame.height - view_.input.height),
                .flip = random_.below(2) == 1,
                .label = static_cast<int>(random_.below(classes)),
                .draw = draws_++};
    }
    return samples_;
  }

 private:
  float corner(int margin) { return static_cast<float>(random_.below(margin + 1)); }

  data::View view_;
  std::vector<std::vector<uint32_t>> images_;
  std::vector<Sample> samples_;
  RandomStream random_{0, Purpose::view, 0};
  uint64_t draws_ = 0;
};

class Bench {
 public:
  Bench(const model::Graph& graph, const data::View& view, const plan::Options& options,
        api::Session& session, Observer& observer)
      : backend_(*session.backend),
        ranks_(session.ranks),
        observer_(observer),
        engine_(backend_, graph, noise_normalisation(), options),
        noise_(view, options.batch, session.pool),
        probabilities_(options.training ? 0 : static_cast<size_t>(options.batch) * classes) {
    noise_.announce(backend_);
    engine_.load_weights(model::initial_values(graph, 0, session.pool));
  }

  /// The seconds that `steps` steps take, to the end of every rank's work.
  double time(int steps) {
    backend_.synchronize();
    ranks_.barrier();
    const train::Stopwatch watch;
    for (int i = 0; i < steps; ++i) {
      api::stop_if_requested(observer_);
      if (probabilities_.empty()) {
        engine_.train(noise_.next(), rate, steps_++);
      } else {
        engine_.predict(noise_.next(), probabilities_);
      }
    }
    backend_.synchronize();
    return std::ranges::max(ranks_.each(watch.seconds()));
  }

  /// Goes on from a first step that took `first` seconds, and gives the time of a warm one.
  double warm_up(double first) {
    const int least = backend_.shares_host_memory() && probabilities_.empty() ? 1 : preparing_steps;
    double latest = first;
    double spent = backend_.shares_host_memory() ? first : 0;
    for (int steps = 1; steps < least || spent < warm_up_seconds; ++steps) {
      latest = time(1);
      spent += latest;
    }
    return latest;
  }

  /// Each kernel's median over several rounds.
  plan::PlanSummary profile() {
    std::vector<plan::PlanSummary> rounds;
    for (int i = 0; i < profile_rounds; ++i) {
      api::stop_if_requested(observer_);
      rounds.push_back(engine_.profile(noise_.next(), rate));
    }
    plan::PlanSummary median = rounds.front();
    for (size_t step = 0; step < median.steps.size(); ++step) {
      std::array<double, profile_rounds> seconds{};
      for (int i = 0; i < profile_rounds; ++i) seconds[i] = rounds[i].steps[step].seconds;
      std::ranges::sort(seconds);
      median.steps[step].seconds = seconds[profile_rounds / 2];
    }
    return median;
  }

  const plan::Engine& engine() const { return engine_; }

 private:
  backend::Backend& backend_;
  const cluster::Ranks& ranks_;
  Observer& observer_;
  plan::Engine engine_;
  Noise noise_;
  std::vector<float> probabilities_;  // empty in training
  int64_t steps_ = 0;
};

BenchResult measure(const BenchOptions& options, const cluster::Ranks& ranks, Observer& observer) {
  const train::Stopwatch since_call;
  const train::Recipe recipe = api::default_recipe(options.network, options.changes);
  plan::Options step = api::step_options(recipe, options.mode, options.batch);
  api::check_scheme(options.parallel, ranks);
  const int asked_steps = api::count_option(options.steps, "--steps", most_steps, 0);
  const model::Network network = train::build_network(recipe, classes);
  api::Session session(options.compute, observer, ranks);
  step = api::spread(step, network.graph, session, options.parallel.value_or(""));
  ranks.require_same(
      "settings",
      fmt::format("{}batch {}\n{} steps\n{}\nprofile {}\ntraining {}", to_toml(recipe), step.batch,
                  asked_steps, api::scheme_name(step), options.profile, step.training));
  api::require_same_network(network.graph, ranks);
  Bench bench(network.graph, train::view_for(recipe, network), step, session, observer);

  BenchResult result{network.graph.name};
  const double first = bench.time(1);
  result.first_step_seconds = since_call.seconds();
  const double fitting = std::ceil(default_seconds / bench.warm_up(first));
  result.steps =
      asked_steps > 0 ? asked_steps : static_cast<int>(std::min<double>(fitting, most_steps));
  const int64_t sent_before = bench.engine().bytes_sent();
  result.seconds = bench.time(result.steps);
  for (const int64_t sent : ranks.each(bench.engine().bytes_sent() - sent_before)) {
    result.bytes_per_step += sent / result.steps;
  }
  result.ranks = ranks.count();
  result.parallel = api::scheme_name(step);
  result.images_per_second = static_cast<double>(result.steps) * step.batch / result.seconds;
  result.peak_memory_mb = static_cast<double>(session.backend->peak_bytes()) / (1 << 20);
  if (step.training && bench.engine().training_totals().first_bad_step > 0) {
    observer.warning("The loss stopped being finite, which may change the speed; try --init he.");
  }

  result.plan =
      api::public_plan(options.profile ? bench.profile() : bench.engine().summary(), step, session);
  if (options.profile) {
    const auto peaks = session.backend->measure_peaks();
    result.peaks = {peaks.multiply_adds_per_second, peaks.bytes_per_second};
  }
  return result;
}

}  // namespace

BenchResult bench(const BenchOptions& options, Observer& observer) {
  return api::as_one_job(
      "bench", [&](const cluster::Ranks& ranks) { return measure(options, ranks, observer); });
}

}  // namespace rectifier
