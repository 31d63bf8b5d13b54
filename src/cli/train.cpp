#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

std::string summary(const TrainResult& result) {
  const auto& scores = result.epochs.at(result.best_epoch - 1).validation;
  const std::string outcome =
      scores ? fmt::format(
                   "Best epoch: {} of {}, with {} accuracy ({} balanced) on {} "
                   "validation images",
                   result.best_epoch, result.epochs.size(), percent(1 - scores->top1_error),
                   percent(scores->balanced_accuracy), grouped(scores->images))
             : fmt::format("Trained for {} epoch{}, without validation", result.epochs.size(),
                           result.epochs.size() == 1 ? "" : "s");
  return fmt::format("{}\nModel:  {}\nReport: {}\n", outcome, printable(result.best_model.string()),
                     printable(result.report.string()));
}

class Train : public Command {
 public:
  Description describe() const override {
    return {"train", "Train a classifier on labelled images", "rectifier train photos/ --time 10m"};
  }

  Arguments arguments() override {
    return Arguments{{"DATA", "", &data_,
                      "Class folders, an archive, a list, or IDX, CIFAR or ILSVRC files"},
                     {"--resume", "RUN", &resume_,
                      "Go on with a run; give DATA only if the data have moved"}} +
           new_run_arguments() + rank_arguments(*this, options_.compute) +
           parallel_argument(options_.parallel) + output_arguments(*this);
  }

  int run(Console& console) override {
    const TrainResult result = resume_ ? resume(*resume_, console) : start(console);
    console.print(json ? json_line(result) : summary(result));
    return 0;
  }

 private:
  Arguments new_run_arguments() {
    return Arguments{
               {"--model", "NET", &options_.model,
                "The network, trained from scratch unless there is --from; " + network_choices()},
               {"--from", "WEIGHTS", &options_.from,
                "Fine-tune a model, a run, ONNX, safetensors or hf:OWNER/NAME (default for photos: "
                "a ResNet-18 from the hub)"},
               {"--freeze", "LAYER", &options_.freeze,
                "Keep the loaded layers up to this one as they are; or none, or all"},
               {"--recipe", "NAME|FILE", &options_.recipe,
                fmt::format("A TOML file or one of {}", fmt::join(recipe_names(), ", "))},
               {"--out", "RUN", &options_.out, "The run's folder (default: runs/<data>-<n>)"},
               {"--epochs", "N", &options_.epochs, "Passes over the training images"},
               {"--time", "SPAN", &options_.time, "Fit the run into this time, such as 10m"},
               {"--batch", "N", &options_.batch, "Images a step"},
               {"--lr", "RATE", &options_.lr, "The highest learning rate"},
               {"--seed", "N", &options_.seed, "Of the weights, the order and the augmentation"}} +
           network_arguments(options_.changes) + split_arguments(options_.split) +
           Arguments{{"--rebalance", "", &options_.rebalance, "Draw each class equally often"},
                     {"--set", "KEY=VALUE", &options_.settings, "Set any recipe key; repeatable"},
                     {"--strict", "", &options_.strict, "Stop if any file would be skipped"}};
  }

  TrainResult start(Console& console) {
    if (!data_)
      throw InputError("train needs DATA, or --resume RUN; see 'rectifier train --help'.");
    options_.data = *data_;
    return train_model(options_, console);
  }

  TrainResult resume(const Path& run, Console& console) {
    refuse_given(new_run_arguments(), "with --resume, since a run keeps its settings");
    return resume_training({run, data_, options_.compute, options_.parallel}, console);
  }

  TrainOptions options_;
  std::optional<Path> data_;
  std::optional<Path> resume_;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace rectifier::cli
