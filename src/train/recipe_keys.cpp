#include "train/recipe_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>
#include <type_traits>

#include "base/error.h"
#include "train/duration.h"

namespace rectifier::train {
namespace {

using Names = std::vector<std::string>;

/// The one list of keys, with their limits, for both reading and writing.
template <class AnyRecipe, class Visit>
void for_each_key(AnyRecipe& recipe, Visit& visit) {
  visit("model", recipe.model);
  visit("size", recipe.size);
  visit("width", recipe.width, 1e-3, 100);
  visit("activation", recipe.activation);
  visit("init", recipe.init);
  visit("rescale_dropout", recipe.rescale_dropout);

  visit("from", recipe.from);
  visit("fit_classifier", recipe.fit_classifier);
  visit("freeze", recipe.freeze);
  visit("freeze_statistics", recipe.freeze_statistics);
  visit("loaded_rate_factor", recipe.loaded_rate_factor, 0, 1000);

  visit("frame", recipe.frame);
  visit("fit", recipe.fit, Names{"crop", "pad", "stretch"});
  visit("filter", recipe.filter, Names{"bilinear", "bicubic"});
  visit("normalise", recipe.normalise, Names{"channel", "mean-image"});
  visit("crop", recipe.crop);
  visit("scale_jitter", recipe.scale_jitter, 0.1, 8);
  visit("crop_area", recipe.crop_area, 0, 1);
  visit("shift", recipe.shift, 0, 1024);
  visit("flip", recipe.flip);
  visit("alternate_flips", recipe.alternate_flips);
  visit("colour_noise", recipe.colour_noise, 0, 10);
  visit("erase", recipe.erase, 0, 1);
  visit("mixup", recipe.mixup, 0, 4);
  visit("cutmix", recipe.cutmix, 0, 4);
  visit("mix_share", recipe.mix_share, 0, 1);
  visit("rebalance", recipe.rebalance);
  visit("validation_share", recipe.validation_share, 1e-4, 0.9);
  visit("group", recipe.group);

  visit("epochs", recipe.epochs, 1, max_epochs);
  visit("steps", recipe.steps, 1, max_steps);
  visit("time", recipe.time);
  visit("early_stop", recipe.early_stop, 0, max_epochs);
  visit("batch", recipe.batch, 1, max_batch);
  visit("lr", recipe.lr, 1e-12, 1e30);
  visit("lr_batch", recipe.lr_batch, 0, max_batch);
  visit("lr_weights", recipe.lr_weights, 0, 1e6);
  visit("schedule", recipe.schedule, Names{"cosine", "plateau", "steps", "constant", "linear"});
  visit("warmup", recipe.warmup, 0, 1);
  visit("drop_factor", recipe.drop_factor, 0, 1);
  visit("drop_at", recipe.drop_at, 0, 1);
  visit("plateau_drops", recipe.plateau_drops, 0, 100);
  visit("plateau_patience", recipe.plateau_patience, 1, max_epochs);
  visit("optimiser", recipe.optimiser, Names{"momentum", "nesterov", "adamw"});
  visit("momentum", recipe.momentum, 0, 0.9999);
  visit("square_momentum", recipe.square_momentum, 0, 0.999999);
  visit("epsilon", recipe.epsilon, 1e-20, 1);
  visit("weight_decay", recipe.weight_decay, 0, 1);
  visit("decay_biases", recipe.decay_biases);
  visit("label_smoothing", recipe.label_smoothing, 0, 0.9);
  visit("clip", recipe.clip, 0, 1e9);
  visit("averaging", recipe.averaging, 0, 0.999999);
  visit("norm_group", recipe.norm_group, 1, max_batch);
  visit("seed", recipe.seed, 0, std::numeric_limits<int64_t>::max());

  visit("checkpoint_seconds", recipe.checkpoint_seconds, 0, 1e9);
  visit("checkpoint_share", recipe.checkpoint_share, 0, 1);
}

template <class T>
struct Plain {
  using Type = T;
};
template <class T>
struct Plain<std::optional<T>> {
  using Type = T;
};

struct Reader {
  model::TomlTable& table;
  std::set<std::string> found;

  template <class Member, class... Limits>
  void operator()(const char* key, Member& member, const Limits&... limits) {
    using Value = typename Plain<Member>::Type;
    if (const auto value = read<Value>(key, limits...)) {
      member = static_cast<Value>(*value);
      found.insert(key);
    }
  }

  template <class Value, class... Limits>
  auto read(const char* key, const Limits&... limits) {
    if constexpr (std::is_same_v<Value, bool>) {
      return table.boolean(key);
    } else if constexpr (std::is_same_v<Value, std::string>) {
      return table.text_or_number(key);
    } else if constexpr (std::is_enum_v<Value>) {
      return table.choice(key, limits...);
    } else if constexpr (std::is_integral_v<Value>) {
      return table.integer(key, limits...);
    } else if constexpr (std::is_floating_point_v<Value>) {
      return table.number(key, limits...);
    } else {
      return table.numbers(key, limits...);
    }
  }
};

struct Writer {
  KeyValues values;

  template <class Value, class... Limits>
  void operator()(const char* key, const Value& value, const Limits&... limits) {
    if constexpr (requires { value.has_value(); }) {
      if (value) (*this)(key, *value, limits...);
    } else if constexpr (std::is_same_v<Value, std::string>) {
      values.emplace_back(key, model::toml_string(value));
    } else if constexpr (std::is_enum_v<Value>) {
      values.emplace_back(key, model::toml_string((limits, ...)[static_cast<size_t>(value)]));
    } else if constexpr (std::is_arithmetic_v<Value>) {
      values.emplace_back(key, fmt::to_string(value));
    } else if (!value.empty()) {
      values.emplace_back(key, fmt::format("[{}]", fmt::join(value, ", ")));
    }
  }
};

}  // namespace

std::string_view unmet_need(std::string_view key, const Recipe& recipe) {
  const bool plateau = recipe.schedule == Schedule::plateau;
  const bool steps = recipe.schedule == Schedule::steps;
  if (key.starts_with("plateau_") && !plateau) return R"(without schedule = "plateau")";
  if (key == "drop_at" && !steps) return R"(without schedule = "steps")";
  if (key == "drop_factor" && !plateau && !steps)
    return R"(without schedule = "plateau" or "steps")";
  if ((key == "square_momentum" || key == "epsilon") &&
      recipe.optimiser != plan::Optimiser::adamw) {
    return R"(without optimiser = "adamw")";
  }
  if (key == "mix_share" && recipe.mixup + recipe.cutmix == 0) return "without mixup or cutmix";
  if ((key == "crop" || key == "scale_jitter" || key == "shift") && recipe.crop_area > 0) {
    return "beside crop_area";
  }
  const bool of_source = key.starts_with("freeze") || key == "fit_classifier" ||
                         key == "loaded_rate_factor" || key == "lr_weights";
  if (of_source && !recipe.from) return "without a trained model to start --from";
  if (key == "normalise" && recipe.from) return "with a trained model to start --from";
  return {};
}

std::set<std::string> read_keys(model::TomlTable& table, Recipe& recipe) {
  Reader reader{table, {}};
  for_each_key(recipe, reader);
  const std::vector<double>& range = recipe.scale_jitter;
  if (!range.empty() && (range.size() != 2 || range[0] > range[1])) {
    refuse("scale_jitter ({}) takes the least and the most scale; write it as [1, 2].",
           table.where("scale_jitter"));
  }
  if (recipe.time && !parse_duration(*recipe.time)) {
    refuse("'{}' ({}) is not a time; give a number and its unit, such as 90s, 10m or 1.5h.",
           *recipe.time, table.where("time"));
  }
  return reader.found;
}

KeyValues toml_values(const Recipe& recipe) {
  Writer writer;
  for_each_key(recipe, writer);
  return writer.values;
}

std::string to_toml(const Recipe& recipe) {
  std::string text;
  for (const auto& [key, value] : toml_values(recipe)) {
    if (unmet_need(key, recipe).empty()) text += fmt::format("{} = {}\n", key, value);
  }
  return text;
}

}  // namespace rectifier::train
