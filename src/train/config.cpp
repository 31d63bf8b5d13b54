#include "train/config.h"

#include <fmt/ranges.h>

#include <limits>

#include "base/error.h"
#include "base/thread_pool.h"
#include "model/toml_table.h"
#include "train/recipe_keys.h"

namespace rectifier::train {
namespace {

using model::toml_string;

template <class T>
T required(std::optional<T> value, std::string_view key, const std::filesystem::path& path) {
  if (!value) refuse("{} lacks '{}'; put it back, or start a new run.", path.string(), key);
  return *std::move(value);
}

}  // namespace

std::string to_toml(const Config& config) {
  const std::string split =
      config.split_file.empty()
          ? ""
          : fmt::format("split = {}\n", toml_string(config.split_file.string()));
  std::vector<std::string> names;
  for (const std::string& name : config.new_layers) names.push_back(toml_string(name));
  const std::string layers =
      names.empty() ? "" : fmt::format("new_layers = [{}]\n", fmt::join(names, ", "));
  const std::string parallel =
      config.parallel.empty() ? "" : fmt::format("parallel = {}\n", toml_string(config.parallel));
  return fmt::format(
      "format = {}\n\n{}\n[run]\nrecipe = {}\ndata = {}\n{}strict = {}\n{}device = {}\n"
      "precision = {}\nthreads = {}\nmicro_batch = {}\nranks = {}\n{}in_lanes = {}\n",
      Config::format_version, to_toml(config.recipe), toml_string(config.recipe_name),
      toml_string(config.data.string()), split, config.strict, layers, toml_string(config.device),
      toml_string(config.precision), config.threads, config.micro_batch, config.ranks, parallel,
      config.in_lanes);
}

Config load_config(const std::filesystem::path& path) {
  model::TomlTable table = model::TomlTable::load(path);
  const int64_t format =
      required(table.integer("format", 1, std::numeric_limits<int>::max()), "format", path);
  if (format > Config::format_version) {
    refuse("{} has format {}, from a later Rectifier; upgrade to resume it.", path.string(),
           format);
  }
  Config config;
  const std::set<std::string> keys = read_keys(table, config.recipe);
  for (const char* key : {config.recipe.from ? "freeze" : "model", "size", "frame", "epochs",
                          "batch", "lr", "flip", "shift"}) {
    if (!unmet_need(key, config.recipe).empty()) continue;
    required(keys.contains(key) ? std::optional(key) : std::nullopt, key, path);
  }
  model::TomlTable run = required(table.table("run"), "run", path);
  table.finish();

  const auto text = [&](const char* key) { return required(run.text(key), key, path); };
  const auto number = [&](const char* key, int least, int most) {
    return static_cast<int>(required(run.integer(key, least, most), key, path));
  };
  config.recipe_name = text("recipe");
  config.data = text("data");
  config.split_file = run.text("split").value_or("");
  config.strict = run.boolean("strict").value_or(false);
  config.new_layers = run.texts("new_layers").value_or(std::vector<std::string>());
  config.device = text("device");
  config.precision = text("precision");
  config.threads = number("threads", 1, ThreadPool::max_threads);
  config.micro_batch = number("micro_batch", 0, max_batch);
  config.ranks =
      static_cast<int>(run.integer("ranks", 1, std::numeric_limits<int>::max()).value_or(1));
  config.parallel = run.text("parallel").value_or("");
  config.in_lanes = run.boolean("in_lanes").value_or(false);
  run.finish();
  return config;
}

}  // namespace rectifier::train
