#include <fmt/format.h>

#include <algorithm>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

constexpr size_t most_classes_shown = 20;

double accuracy(const ClassScore& score) {
  return static_cast<double>(score.correct) / static_cast<double>(score.images);
}

std::string class_table(std::vector<ClassScore> classes) {
  std::erase_if(classes, [](const ClassScore& score) { return score.images == 0; });
  std::ranges::stable_sort(classes, {}, accuracy);
  Table table({"class", ">images", ">accuracy"});
  for (size_t i = 0; i < std::min(classes.size(), most_classes_shown); ++i) {
    table.add({classes[i].name, grouped(classes[i].images), percent(accuracy(classes[i]))});
  }
  return table.text() + more_line(classes.size(), most_classes_shown, "better classes");
}

std::string summary(const Evaluation& evaluation) {
  const Scores& scores = evaluation.scores;
  Table table({"images", ">" + grouped(scores.images)});
  table.add({"top-1 error", percent(scores.top1_error)});
  if (scores.top5_error) table.add({"top-5 error", percent(*scores.top5_error)});
  table.add({"accuracy", percent(1 - scores.top1_error)});
  table.add({"balanced accuracy", percent(scores.balanced_accuracy)});
  table.add({"loss", fmt::format("{:.4f}", scores.loss)});
  if (!evaluation.skipped.empty()) table.add({"skipped", grouped(std::ssize(evaluation.skipped))});
  return table.text() + '\n' + class_table(evaluation.per_class);
}

class Eval : public Command {
 public:
  Description describe() const override {
    return {"eval", "Score a model on labelled images", "rectifier eval runs/photos-1 photos/"};
  }

  Arguments arguments() override {
    return Arguments{{"MODEL", "", &options_.model, "A model file, or a run for its best model"},
                     {"DATA", "", &options_.data, "Labelled images, in any form that train takes"},
                     {"--strict", "", &options_.strict, "Stop if any file would be skipped"}} +
           compute_arguments(options_.compute) + output_arguments(*this);
  }

  int run(Console& console) override {
    const Evaluation evaluation = evaluate_model(options_, console);
    console.print(json ? json_line(evaluation) : summary(evaluation));
    return 0;
  }

 private:
  EvaluateOptions options_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace rectifier::cli
