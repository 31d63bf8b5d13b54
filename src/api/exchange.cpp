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

bool is_imported(const fs::path& path) {
  return model::load_model(path).extra.contains(imported_key);
}

/// What a command writes.
struct Product {
  const char* command;
  const char* extension;
  bool (*recognises)(const fs::path&);  ///< may refuse a file of another kind
};

/// Other tools' files and trained models cannot be made again by the command.
bool is_replaceable(const fs::path& out, const Product& product) {
  try {
    return !fs::exists(out) || fs::is_empty(out) || product.recognises(out);
  } catch (const InputError&) {
    return false;
  }
}

/// Refuses before any work what could not be written after it.
void check_output(const fs::path& out, const Product& product, const fs::path& source) {
  if (!api::has_extension(out, product.extension)) {
    refuse("--out is {}; end its name with {}.", out.string(), product.extension);
  }
  api::require_replaceable(out, "--out", product.extension);
  if (std::error_code ignored; fs::equivalent(source, out, ignored)) {
    refuse("--out would replace {} itself; give another name.", out.string());
  }
  if (!is_replaceable(out, product)) {
    refuse("--out would replace {}, which no {} wrote; give another name, or remove it.",
           out.string(), product.command);
  }
  const AtomicFile trial(out);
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
  check_output(options.out, {"import", ".safetensors", is_imported}, options.source);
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
  model::Metadata extra = found.extra;  // a run's model says there what it was trained on
  extra[imported_key] = "true";
  model::save_model(options.out, {.graph = found.graph,
                                  .classes = options.classes ? classes : found.classes,
                                  .preprocessing = found.preprocessing,
                                  .weights = weights,
                                  .extra = extra});
  return summary_of(found.graph, options.out);
}

Exchanged export_model(const ExportOptions& options) {
  const fs::path file = api::model_file(options.model);
  check_output(options.out, {"export", ".onnx", exchange::is_exported}, file);
  const model::Model model = model::load_model(file);
  exchange::export_onnx(model, options.out);
  return summary_of(model.graph, options.out);
}

}  // namespace rectifier
