#include "rectifier/exchange.h"

#include "api/job.h"
#include "api/networks.h"
#include "base/error.h"
#include "base/files.h"
#include "exchange/export.h"
#include "exchange/import.h"
#include "exchange/metadata.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;

constexpr const char* imported_key = "rectifier.imported";

/// Refuses before any work what could not be written after it.
void check_output(const fs::path& out, const char* extension, const fs::path& source) {
  if (!api::has_extension(out, extension)) {
    refuse("--out is {}; end its name with {}.", out.string(), extension);
  }
  api::require_replaceable(out, "--out", extension);
  if (std::error_code ignored; fs::equivalent(source, out, ignored)) {
    refuse("--out would replace {} itself; give another name.", out.string());
  }
  const AtomicFile trial(out);
}

bool is_imported(const fs::path& path) {
  try {
    return model::load_model(path).extra.contains(imported_key);
  } catch (const InputError&) {
    return false;
  }
}

/// Other tools' weights and trained models cannot be made again by this command.
void refuse_loss(const fs::path& out) {
  if (!fs::exists(out) || fs::file_size(out) == 0 || is_imported(out)) return;
  refuse("--out would replace {}, which no import wrote; give another name, or remove it.",
         out.string());
}

Exchanged summary_of(const model::Graph& graph, const fs::path& out) {
  return {out,
          graph.name,
          graph.input_shape().height,
          graph.input_shape().width,
          graph.classes(),
          graph.parameter_count()};
}

}  // namespace

Exchanged import_model(const ImportOptions& options, Observer& observer) {
  check_output(options.out, ".safetensors", options.source);
  refuse_loss(options.out);
  exchange::Hints hints{.network = options.model, .pixels = options.pixels};
  if (options.size) hints.size = model::parse_size(*options.size);
  const auto classes =
      options.classes ? exchange::read_classes(*options.classes) : std::vector<std::string>();
  const model::Model found = exchange::import_model(options.source, observer, hints);
  if (options.classes && classes.size() != found.classes.size()) {
    refuse("{} names {} classes, and {} has {}; give a name for each, in the order of its outputs.",
           options.classes->string(), classes.size(), options.source, found.classes.size());
  }
  const auto weights = [&](int index) {
    api::stop_if_requested(observer);
    return found.weights(index);
  };
  model::save_model(options.out, {.graph = found.graph,
                                  .classes = options.classes ? classes : found.classes,
                                  .preprocessing = found.preprocessing,
                                  .weights = weights,
                                  .extra = {{imported_key, "true"}}});
  return summary_of(found.graph, options.out);
}

Exchanged export_model(const ExportOptions& options) {
  const fs::path file = api::model_file(options.model);
  check_output(options.out, ".onnx", file);
  const model::Model model = model::load_model(file);
  exchange::export_onnx(model, options.out);
  return summary_of(model.graph, options.out);
}

}  // namespace rectifier
