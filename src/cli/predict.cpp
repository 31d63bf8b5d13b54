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
    return image_arguments(options_.model, options_.paths, options_.strict) +
           Arguments{{"--top", "K", &options_.top, "Classes to show for each image (default: 5)"},
                     {"--csv", "FILE", &options_.csv, "Also write a row an image to this file"}} +
           protocol_arguments(options_.protocol, scales_) +
           rank_arguments(*this, options_.compute) + output_arguments(*this);
  }

  int run(Console& console) override {
    options_.protocol.scales = parse_scales(scales_);
    const auto print = [&](const Prediction& prediction) {
      console.print(json ? json_line(prediction) : text_line(prediction));
    };
    return predict(options_, print, console).skipped.empty() ? 0 : 1;
  }

 private:
  PredictOptions options_;
  std::optional<std::string> scales_;
};

}  // namespace

std::unique_ptr<Command> predict_command() { return std::make_unique<Predict>(); }

}  // namespace rectifier::cli
