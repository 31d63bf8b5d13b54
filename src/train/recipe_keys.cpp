#include "train/recipe_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>
#include <type_traits>

#include "base/error.h"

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

  visit("frame", recipe.frame);
  visit("fit", recipe.fit, Names{"crop", "pad", "stretch"});
  visit("normalise", recipe.normalise, Names{"channel", "mean-image"});
  visit("crop", recipe.crop);
  visit("scale_jitter", recipe.scale_jitter, 0.1, 8);
  visit("shift", recipe.shift, 0, 1024);
  visit("flip", recipe.flip);
  visit("colour_noise", recipe.colour_noise, 0, 10);
  visit("rebalance", recipe.rebalance);
  visit("validation_share", recipe.validation_share, 1e-4, 0.9);
  visit("group", recipe.group);

  visit("epochs", recipe.epochs, 1, 100'000);
  visit("batch", recipe.batch, 1, max_batch);
  visit("lr", recipe.lr, 1e-12, 1e30);
  visit("lr_batch", recipe.lr_batch, 0, max_batch);
  visit("schedule", recipe.schedule, Names{"cosine", "plateau", "steps", "constant"});
  visit("warmup", recipe.warmup, 0, 1);
  visit("drop_factor", recipe.drop_factor, 0, 1);
  visit("drop_at", recipe.drop_at, 0, 1);
  visit("plateau_drops", recipe.plateau_drops, 0, 100);
  visit("plateau_patience", recipe.plateau_patience, 1, 100'000);
  visit("momentum", recipe.momentum, 0, 0.9999);
  visit("weight_decay", recipe.weight_decay, 0, 1);
  visit("decay_biases", recipe.decay_biases);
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
  const Recipe& recipe;
  std::string text;

  template <class Value, class... Limits>
  void operator()(const char* key, const Value& value, const Limits&... limits) {
    if constexpr (requires { value.has_value(); }) {
      if (value) (*this)(key, *value, limits...);
    } else if constexpr (std::is_same_v<Value, std::string>) {
      line(key, model::toml_string(value));
    } else if constexpr (std::is_enum_v<Value>) {
      line(key, model::toml_string((limits, ...)[static_cast<size_t>(value)]));
    } else if constexpr (std::is_arithmetic_v<Value>) {
      line(key, fmt::to_string(value));
    } else if (!value.empty()) {
      line(key, fmt::format("[{}]", fmt::join(value, ", ")));
    }
  }

  void line(const char* key, const std::string& value) {
    if (unmet_need(key, recipe).empty()) text += fmt::format("{} = {}\n", key, value);
  }
};

}  // namespace

std::string_view unmet_need(std::string_view key, const Recipe& recipe) {
  const bool plateau = recipe.schedule == Schedule::plateau;
  const bool steps = recipe.schedule == Schedule::steps;
  if (key.starts_with("plateau_") && !plateau) return "schedule = \"plateau\"";
  if (key == "drop_at" && !steps) return "schedule = \"steps\"";
  if (key == "drop_factor" && !plateau && !steps) return R"(schedule = "plateau" or "steps")";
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
  return reader.found;
}

std::string to_toml(const Recipe& recipe) {
  Writer writer{recipe, {}};
  for_each_key(recipe, writer);
  return writer.text;
}

}  // namespace rectifier::train
