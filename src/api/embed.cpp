#include <fmt/format.h>

#include <cctype>
#include <optional>

#include "api/inference.h"
#include "api/job.h"
#include "api/networks.h"
#include "api/ranks.h"
#include "base/error.h"
#include "evaluate/npy.h"
#include "rectifier/predict.h"

namespace rectifier {
namespace {

/// Control characters are written out, so that a name with a line break still takes one line.
std::string path_line(const std::string& path) {
  std::string line;
  for (const unsigned char byte : path) {
    line += std::iscntrl(byte) != 0 ? fmt::format("\\x{:02x}", byte) : std::string(1, byte);
  }
  return line + '\n';
}

EmbedResult embed_on(const cluster::Ranks& ranks, const EmbedOptions& options, Observer& observer) {
  if (!api::has_extension(options.out, ".npy")) {
    refuse("embed writes a NumPy array, and --out is {}; end its name with .npy.",
           options.out.string());
  }
  const model::Model model = model::load_model(api::model_file(options.model));
  EmbedResult result{.out = options.out, .paths = options.out, .features = model.graph.features()};
  result.paths.replace_extension(".paths.txt");
  std::optional<evaluate::NpyWriter> array;
  std::optional<AtomicFile> paths;
  if (ranks.first()) {
    api::require_replaceable(result.out, "--out", ".npy");
    api::require_replaceable(result.paths, "--out", ".txt");
    array.emplace(result.out, result.features);
    paths.emplace(result.paths);
  }

  ThreadPool pool(api::thread_count(options.compute, ranks));
  const data::Dataset images = api::list_images(options.paths, ranks, pool, observer);
  const auto write = [&](const evaluate::Results& results) {
    std::string lines;
    for (const uint32_t item : results.items) lines += path_line(images.items[item].name);
    paths->write(lines);
    array->append(results.features);
    result.images += std::ssize(results.items);
  };
  result.skipped = api::infer_on_files({.task = "Embedding",
                                        .model = model,
                                        .dataset = images,
                                        .compute = options.compute,
                                        .strict = options.strict,
                                        .features = true,
                                        .ranks = ranks},
                                       pool, observer, write);
  if (!ranks.first()) return result;
  if (result.images == 0) {
    fail("No image could be read, so {} was not written; name good images.", result.out.string());
  }
  array->commit();
  paths->commit();
  return result;
}

}  // namespace

EmbedResult embed(const EmbedOptions& options, Observer& observer) {
  return api::as_one_job(
      "embed", [&](const cluster::Ranks& ranks) { return embed_on(ranks, options, observer); });
}

}  // namespace rectifier
