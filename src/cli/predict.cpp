#include <fmt/format.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

std::string text_line(const Prediction& prediction) {
  std::string line = prediction.path + ":";
  for (const Guess& guess : prediction.top) {
    line += fmt::format(" {} {},", guess.name, percent(guess.probability));
  }
  line.pop_back();
  return printable(line) + '\n';
}

class Predict : public Command {
 public:
  Description describe() const override {
    return {"predict", "Classify images",
            "rectifier predict runs/photos-1 new/ --csv predictions.csv"};
  }

  Arguments arguments() override {
    return Arguments{{"MODEL", "", &options_.model, "A model file, or a run for its best model"},
                     {"PATH", "", &options_.paths, "Images, or folders of them at any depth"},
                     {"--top", "K", &options_.top, "Classes to show for each image (default: 5)"},
                     {"--csv", "FILE", &options_.csv, "Also write a row an image to this file"},
                     {"--strict", "", &options_.strict, "Stop at the first unreadable file"}} +
           compute_arguments(options_.compute) + output_arguments(*this);
  }

  int run(Console& console) override {
    const auto print = [&](const Prediction& prediction) {
      console.print(json ? json_line(prediction) : text_line(prediction));
    };
    return predict(options_, print, console).skipped.empty() ? 0 : 1;
  }

 private:
  PredictOptions options_;
};

}  // namespace

std::unique_ptr<Command> predict_command() { return std::make_unique<Predict>(); }

}  // namespace rectifier::cli
