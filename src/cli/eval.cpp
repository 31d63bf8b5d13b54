#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/evaluation_text.h"
#include "cli/json.h"
#include "rectifier/ranks.h"

namespace rectifier::cli {
namespace {

class Eval : public Command {
 public:
  Description describe() const override {
    return {"eval", "Score a model on labelled images", "rectifier eval runs/photos-1 photos/"};
  }

  Arguments arguments() override {
    return Arguments{
               {"MODEL", "", &options_.model, "A model file, or a run for its best model"},
               {"DATA", "", &options_.data, "Labelled images, in any form that train takes"},
               {"--strict", "", &options_.strict, "Stop if any file would be skipped"},
               {"--against", "MODEL", &options_.against, "Compare with this model, class by class"},
               {"--csv", "FILE", &options_.csv, "Also write a row an image to this file"},
               {"--report", "FILE", &options_.report, "Also write an HTML page to this file"}} +
           protocol_arguments(options_.protocol, scales_) +
           rank_arguments(*this, options_.compute) + output_arguments(*this);
  }

  int run(Console& console) override {
    options_.protocol.scales = parse_scales(scales_);
    const Evaluation evaluation = evaluate_model(options_, console);
    if (this_rank().index > 0) return 0;
    console.print(json ? json_line(evaluation) : evaluation_text(evaluation));
    return 0;
  }

 private:
  EvaluateOptions options_;
  std::optional<std::string> scales_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace rectifier::cli
