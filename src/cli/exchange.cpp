// The commands import and export.
#include "rectifier/exchange.h"

#include <fmt/format.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json_parts.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

std::string result_text(const Exchanged& result, bool json) {
  if (json) {
    return line({{"path", result.path.string()},
                 {"network", result.network},
                 {"height", result.height},
                 {"width", result.width},
                 {"classes", result.classes},
                 {"parameters", result.parameters}});
  }
  return fmt::format("{}: {}, {} x {} pixels, {} classes, {} parameters\n",
                     printable(result.path.string()), printable(result.network), result.height,
                     result.width, result.classes, grouped(result.parameters));
}

class Import : public Command {
 public:
  Description describe() const override {
    return {"import", "Make a model of an ONNX file, of safetensors, or of a name on the hub",
            "rectifier import hf:timm/resnet50.a1_in1k --out resnet50.safetensors"};
  }

  Arguments arguments() override {
    return Arguments{
               {"FILE", "", &options_.source, "ONNX, safetensors, or hf:owner/name[@revision]"},
               {"--out", "FILE.safetensors", &options_.out, "The model to write"},
               {"--model", "NET", &options_.model,
                "The network, if the tensors' names do not tell it"},
               {"--classes", "FILE", &options_.classes,
                "The classes' names, one a line or as JSON"},
               {"--size", "N|HxW", &options_.size,
                "The input's size, in place of the file's or 224"},
               {"--pixels", "NAME", &options_.pixels,
                "What an ONNX graph takes: torchvision, unit, signed, bytes or caffe"}} +
           output_arguments(*this);
  }

  int run(Console& console) override {
    console.print(result_text(import_model(options_, console), json));
    return 0;
  }

 private:
  ImportOptions options_;
};

class Export : public Command {
 public:
  Description describe() const override {
    return {"export", "Write a model as ONNX", "rectifier export runs/photos-1 --out photos.onnx"};
  }

  Arguments arguments() override {
    return Arguments{{"MODEL", "", &options_.model, "A model file or a run folder"},
                     {"--out", "FILE.onnx", &options_.out, "The file to write"}} +
           output_arguments(*this);
  }

  int run(Console& console) override {
    console.print(result_text(export_model(options_), json));
    return 0;
  }

 private:
  ExportOptions options_;
};

}  // namespace

std::unique_ptr<Command> import_command() { return std::make_unique<Import>(); }
std::unique_ptr<Command> export_command() { return std::make_unique<Export>(); }

}  // namespace rectifier::cli
