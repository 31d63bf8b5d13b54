#include <fmt/format.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

/// "123.4 (56%)": billions a second, and that as a share of the peak.
std::string rate(double amount, double seconds, double peak) {
  if (amount <= 0 || seconds <= 0) return "";
  return fmt::format("{:.1f} ({:3.0f}%)", amount / seconds / 1e9, 100 * amount / seconds / peak);
}

std::string profile_table(const Plan& plan, const Peaks& peaks) {
  PlanStep total{"total"};
  for (const PlanStep& step : plan.steps) {
    total.multiply_adds += step.multiply_adds;
    total.bytes += step.bytes;
    total.seconds += step.seconds;
  }
  Table table({"layer", ">ms", ">share", ">GFLOP/s", ">moved", ">GB/s", "operations", "kernel"});
  const auto add = [&](const PlanStep& step) {
    table.add({step.layer, fmt::format("{:.3f}", 1e3 * step.seconds),
               fmt::format("{:.1f}%", 100 * step.seconds / total.seconds),
               rate(2 * static_cast<double>(step.multiply_adds), step.seconds,
                    2 * peaks.multiply_adds_per_second),
               megabytes(step.bytes),
               rate(static_cast<double>(step.bytes), step.seconds, peaks.bytes_per_second),
               step.operations, step.kernel});
  };
  for (const PlanStep& step : plan.steps) add(step);
  add(total);
  return fmt::format("\n{} images, against measured peaks of {:.0f} GFLOP/s and {:.1f} GB/s\n\n{}",
                     plan.micro_batch, 2 * peaks.multiply_adds_per_second / 1e9,
                     peaks.bytes_per_second / 1e9, table.text());
}

std::string summary(const BenchResult& result) {
  const Plan& plan = result.plan;
  std::string text =
      fmt::format("{}, {} at batch {} on {}\n{:.1f} images/s over {} steps, {:.0f} MB at most\n",
                  printable(result.network), plan.training ? "training" : "inference", plan.batch,
                  plan.device, result.images_per_second, result.steps, result.peak_memory_mb);
  if (result.ranks > 1) {
    text += fmt::format("{} ranks with --parallel {} send {} a step\n", result.ranks,
                        result.parallel, megabytes(result.bytes_per_step));
  }
  return result.peaks ? text + profile_table(plan, *result.peaks) : text;
}

class Bench : public Command {
 public:
  Description describe() const override {
    return {"bench", "Time a network's training or inference step on random pixels",
            "rectifier bench alexnet --batch 128 --profile"};
  }

  Arguments arguments() override {
    return Arguments{{"NET", "", &options_.network, "The network: " + network_choices()}} +
           step_arguments(options_.mode, options_.batch) +
           Arguments{{"--steps", "N", &options_.steps, "Steps to time (default: five seconds')"},
                     {"--profile", "", &options_.profile, "Also time each kernel"}} +
           network_arguments(options_.changes) + rank_arguments(*this, options_.compute) +
           parallel_argument(options_.parallel) + output_arguments(*this);
  }

  int run(Console& console) override {
    const BenchResult result = bench(options_, console);
    console.print(json ? json_line(result) : summary(result));
    return 0;
  }

 private:
  BenchOptions options_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace rectifier::cli
