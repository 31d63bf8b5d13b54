#include <fmt/format.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

std::string summary(const EmbedResult& result) {
  return printable(fmt::format("Wrote {} x {} features to {}, and the images' paths to {}.",
                               grouped(result.images), grouped(result.features),
                               result.out.string(), result.paths.string())) +
         '\n';
}

class Embed : public Command {
 public:
  Description describe() const override {
    return {"embed", "Write the images' last hidden layer as a NumPy array",
            "rectifier embed runs/photos-1 photos/ --out features.npy"};
  }

  Arguments arguments() override {
    return image_arguments(options_.model, options_.paths, options_.strict) +
           Arguments{{"--out", "FILE.npy", &options_.out,
                      "A row an image; their paths go to FILE.paths.txt"}} +
           rank_arguments(*this, options_.compute) + output_arguments(*this);
  }

  int run(Console& console) override {
    const EmbedResult result = embed(options_, console);
    console.print(json ? json_line(result) : summary(result));
    return result.skipped.empty() ? 0 : 1;
  }

 private:
  EmbedOptions options_;
};

}  // namespace

std::unique_ptr<Command> embed_command() { return std::make_unique<Embed>(); }

}  // namespace rectifier::cli
