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
             : fmt::format("Trained for {} epochs, without validation", result.epochs.size());
  return fmt::format("{}\nModel:  {}\nReport: {}\n", outcome, printable(result.best_model.string()),
                     printable(result.report.string()));
}

class Train : public Command {
 public:
  Description describe() const override {
    return {"train", "Train a classifier on labelled images",
            "rectifier train photos/ --model alexnet --epochs 30"};
  }

  Arguments arguments() override {
    return Arguments{{"DATA", "", &data_,
                      "Class folders, an archive, a list, or IDX, CIFAR or ILSVRC files"},
                     {"--resume", "RUN", &resume_,
                      "Go on with a run; give DATA only if the data have moved"}} +
           new_run_arguments() + compute_arguments(options_.compute) + output_arguments(*this);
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
                "The network (default: one that suits the images); " + network_choices()},
               {"--recipe", "NAME|FILE", &options_.recipe,
                fmt::format("A TOML file or one of {}", fmt::join(recipe_names(), ", "))},
               {"--out", "RUN", &options_.out, "The run's folder (default: runs/<data>-<n>)"},
               {"--epochs", "N", &options_.epochs, "Passes over the training images"},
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
    return resume_training({run, data_, options_.compute}, console);
  }

  TrainOptions options_;
  std::optional<Path> data_;
  std::optional<Path> resume_;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace rectifier::cli
