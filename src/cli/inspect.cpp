#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <utility>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

constexpr size_t most_classes_shown = 20;

std::string count_or_blank(int64_t count) { return count > 0 ? grouped(count) : ""; }

/// Names the inputs unless they are just the layer above.
std::string kind(const LayerInfo& layer, const std::string& above) {
  if (layer.inputs.empty() || layer.inputs == std::vector{above}) return layer.description;
  return fmt::format("{}, of {}", layer.description, fmt::join(layer.inputs, " and "));
}

std::string layer_table(const Inspection& inspection) {
  const bool has_slopes = std::ranges::any_of(
      inspection.layers, [](const LayerInfo& layer) { return layer.slopes.has_value(); });
  Table table({"layer", "kind", ">output", ">parameters", ">multiply-adds",
               has_slopes ? "slopes: mean (least, most)" : ""});
  std::string above;
  for (const LayerInfo& layer : inspection.layers) {
    const auto& slopes = layer.slopes;
    table.add(
        {layer.name, kind(layer, std::exchange(above, layer.name)),
         layer.height * layer.width == 1
             ? std::to_string(layer.channels)
             : fmt::format("{}x{}x{}", layer.height, layer.width, layer.channels),
         count_or_blank(layer.parameters), count_or_blank(layer.multiply_adds),
         slopes ? fmt::format("{:.3f} ({:.3f}, {:.3f})", slopes->mean, slopes->least, slopes->most)
                : ""});
  }
  table.add({"total", "", "", grouped(inspection.parameters), grouped(inspection.multiply_adds)});
  return table.text();
}

std::string plan_table(const Plan& plan) {
  Table table({"layer", "operations", "kernel"});
  for (const PlanStep& step : plan.steps) table.add({step.layer, step.operations, step.kernel});
  return fmt::format(
      "\nOne {} step on {}\nBatch {}, {} at a time; {} of weights and state, {} of work "
      "space\n\n{}",
      plan.training ? "training" : "inference", plan.device, plan.batch, plan.micro_batch,
      megabytes(plan.persistent_bytes), megabytes(plan.arena_bytes), table.text());
}

std::string signal_table(const Inspection& inspection) {
  Table table({"layer", ">forward", ">backward"});
  for (const LayerInfo& layer : inspection.layers) {
    if (!layer.signal) continue;
    table.add({layer.name, fmt::format("{:.2e}", layer.signal->forward),
               fmt::format("{:.2e}", layer.signal->backward)});
  }
  return fmt::format("\nThe variance of each layer's outputs and of their gradients, on {}\n\n{}",
                     printable(inspection.signal_source), table.text());
}

std::string summary(const Inspection& inspection) {
  const std::span classes(inspection.classes);
  std::string text = fmt::format("{}, {} classes\n", printable(inspection.name), classes.size());
  if (!inspection.preprocessing.empty()) {
    const auto shown = classes.first(std::min(classes.size(), most_classes_shown));
    text += fmt::format(
        "Classes: {}\n{}Input: {}\n", printable(fmt::to_string(fmt::join(shown, ", "))),
        more_line(classes.size(), most_classes_shown, "classes"), inspection.preprocessing);
  }
  text += '\n' + layer_table(inspection);
  if (!inspection.signal_source.empty()) text += signal_table(inspection);
  return inspection.plan ? text + plan_table(*inspection.plan) : text;
}

class Inspect : public Command {
 public:
  Description describe() const override {
    return {"inspect", "Show a network's or a model's layers, shapes and costs",
            "rectifier inspect alexnet --plan"};
  }

  Arguments arguments() override {
    return Arguments{
               {"NET|MODEL", "", &options_.network, "A model file, a run, " + network_choices()},
               {"--classes", "N", &options_.classes, "The number of classes"}} +
           network_arguments(options_.changes) +
           Arguments{{"--plan", "", &options_.plan, "Also show the kernels of a step"}} +
           plan_arguments() +
           Arguments{{"--signal", "", &options_.signal,
                      "Also measure each layer's forward and backward variance"}} +
           signal_arguments() + compute_arguments(options_.compute) + output_arguments(*this);
  }

  int run(Console& console) override {
    if (!options_.plan) refuse_given(plan_arguments(), "without --plan");
    if (!options_.signal) refuse_given(signal_arguments(), "without --signal");
    if (!options_.plan && !options_.signal) {
      refuse_given(compute_arguments(options_.compute), "without --plan or --signal");
    }
    const Inspection inspection = inspect(options_, console);
    console.print(json ? json_line(inspection) : summary(inspection));
    return 0;
  }

 private:
  Arguments plan_arguments() { return step_arguments(options_.mode, options_.batch); }

  Arguments signal_arguments() {
    return {{"--data", "DATA", &options_.data,
             "Labelled images for the signal (default: random pixels and labels)"},
            {"--seed", "N", &options_.seed, "For the images and the first weights (default: 0)"}};
  }

  InspectOptions options_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace rectifier::cli
