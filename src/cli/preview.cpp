#include <fmt/format.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"
#include "rectifier/data.h"

namespace rectifier::cli {
namespace {

class Preview : public Command {
 public:
  Description describe() const override {
    return {"preview", "Write an image as it is decoded, or as a network is shown it",
            "rectifier preview photo.jpg --model runs/photos-1 --out seen.png"};
  }

  Arguments arguments() override {
    return Arguments{
               {"IMAGE", "", &options_.image, "The image to read"},
               {"--out", "FILE.png", &options_.out, "The picture to write"},
               {"--model", "NET|MODEL", &options_.model, "Show this network's or model's input"},
               {"--recipe", "NAME|FILE", &options_.recipe, "Show the input under this recipe"}} +
           output_arguments(*this);
  }

  int run(Console& console) override {
    const PreviewResult result = preview(options_);
    console.print(json ? json_line(result)
                       : fmt::format("{}: {} wide, {} high\n", printable(options_.out.string()),
                                     result.width, result.height));
    return 0;
  }

 private:
  PreviewOptions options_;
};

}  // namespace

std::unique_ptr<Command> preview_command() { return std::make_unique<Preview>(); }

}  // namespace rectifier::cli
