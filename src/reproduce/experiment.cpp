#include "reproduce/experiment.h"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/names.h"
#include "reproduce/measures.h"
#include "train/recipe_keys.h"

namespace rectifier::reproduce {
namespace {

namespace fs = std::filesystem;
using model::TomlTable;
using Kind = Variant::Kind;

constexpr size_t most_variants = 200;
constexpr size_t most_claims = 200;
constexpr size_t most_rates = 32;
constexpr size_t longest_name = 60;
constexpr double largest = std::numeric_limits<double>::max();

std::string required(TomlTable& table, std::string_view key) {
  const std::optional<std::string> text = table.text(key);
  if (!text) refuse("{} lacks '{}'; add it.", table.where(), key);
  return *text;
}

/// It names a folder, on any file system.
bool is_plain_name(const std::string& name) {
  return !name.empty() && name.size() <= longest_name && !name.starts_with('.') &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
}

std::vector<std::string> names_of(const std::vector<Variant>& variants) {
  std::vector<std::string> names;
  for (const Variant& variant : variants) names.push_back(variant.name);
  return names;
}

/// Reads a file whose other files lie in `folder`.
class Reader {
 public:
  Reader(Experiment& experiment, fs::path folder)
      : experiment_(experiment), folder_(std::move(folder)) {}

  void read(TomlTable file, const std::vector<std::string>& settings) {
    const auto format = file.integer("format", 1, std::numeric_limits<int>::max());
    if (format > Experiment::format_version) {
      refuse("{} has format {}, from a later Rectifier; upgrade to run it.", file.where(), *format);
    }
    experiment_.title = file.text("title").value_or(experiment_.name);
    experiment_.about = file.text("about").value_or("");
    experiment_.data = file.text("data").value_or("");
    experiment_.seeds = static_cast<int>(file.integer("seeds", 1, max_seeds).value_or(3));
    experiment_.target_error = file.number("target_error", 0, 1);
    experiment_.stop_at_target = file.boolean("stop_at_target").value_or(false);
    if (experiment_.stop_at_target && !experiment_.target_error) {
      refuse("{}: stop_at_target needs a target_error; add one.", file.where("stop_at_target"));
    }
    Variant shared;
    read_views(file, shared);
    if (auto recipe = file.table("recipe")) {
      read_recipe(*recipe, shared);
      recipe->finish();
    }
    read_scales(file, shared);
    std::vector<TomlTable> variants = file.tables("variant");
    std::vector<TomlTable> claims = file.tables("claim");
    file.finish();
    if (variants.empty() || variants.size() > most_variants || claims.size() > most_claims) {
      refuse(
          "{} has {} variants and {} claims; give 1 to {} [[variant]] tables, and at most {} "
          "claims.",
          file.where(), variants.size(), claims.size(), most_variants, most_claims);
    }
    for (TomlTable& table : variants) experiment_.variants.push_back(read_variant(table, shared));
    apply(settings);
    for (TomlTable& table : claims) experiment_.claims.push_back(read_claim(table));
  }

 private:
  /// A built-in name wins over a file, and a file beside the experiment over one in the working
  /// folder.
  std::string located(const std::string& name, bool built_in) const {
    std::error_code ignored;
    const bool beside = !built_in && !folder_.empty() && fs::exists(folder_ / name, ignored);
    return beside ? (folder_ / name).string() : name;
  }

  void read_recipe(TomlTable& table, Variant& variant) const {
    if (const auto base = table.text("base")) {
      variant.base = located(*base, std::ranges::count(train::recipe_names(), *base) > 0);
    }
    train::Recipe recipe;
    const std::set<std::string> keys = train::read_keys(table, recipe);
    for (const char* key : {"seed", "time", "from"}) {
      if (!keys.contains(key)) continue;
      refuse(
          "{}: an experiment trains from scratch, for a set length and with each of its seeds; "
          "leave out '{}'.",
          table.where(key), key);
    }
    if (recipe.model) {
      recipe.model = located(*recipe.model, train::is_preset(*recipe.model));
      variant.network.clear();
    }
    if (keys.contains("lr")) variant.rates.clear();
    for (const auto& [key, value] : train::toml_values(recipe)) {
      if (keys.contains(key)) variant.keys[key] = value;
    }
  }

  /// Checks both scales' tables, and applies one.
  void read_scales(TomlTable& table, Variant& variant) const {
    for (const bool full : {false, true}) {
      auto scale = table.table(full ? "full" : "small");
      if (!scale) continue;
      Variant unused;
      read_recipe(*scale, full == experiment_.full ? variant : unused);
      scale->finish();
    }
  }

  size_t find_variant(TomlTable& table, std::string_view key, const std::string& name) const {
    if (experiment_.variants.empty()) {
      refuse("{}: no variant comes before this one; put '{}' first.", table.where(key), name);
    }
    return index_of_name(name, names_of(experiment_.variants), "variant in " + table.where(key));
  }

  Variant read_variant(TomlTable& table, const Variant& shared) const {
    const std::optional<std::string> source = table.text("of");
    Variant variant = source ? Variant() : shared;
    variant.name = required(table, "name");
    if (!is_plain_name(variant.name) ||
        std::ranges::count(experiment_.variants, variant.name, &Variant::name) > 0) {
      refuse(
          "{}: a variant cannot be called '{}'; give each its own name of up to {} lower-case "
          "letters, digits, dots and dashes.",
          table.where("name"), variant.name, longest_name);
    }
    if (source) {
      read_test(table, *source, variant);
    } else {
      read_network(table, variant);
    }
    table.finish();
    return variant;
  }

  void read_test(TomlTable& table, const std::string& source, Variant& variant) const {
    variant.source = find_variant(table, "of", source);
    if (experiment_.variants[variant.source].kind != Kind::trained || experiment_.stop_at_target) {
      refuse("{}: '{}' trains no model to its end; name a variant that does.", table.where("of"),
             source);
    }
    variant.kind = table.boolean("ensemble").value_or(false) ? Kind::ensemble : Kind::tested;
    read_views(table, variant);
  }

  void read_views(TomlTable& table, Variant& variant) const {
    if (experiment_.stop_at_target) return;  // such runs are not tested
    const std::vector<std::string> views{"center", "ten", "map", "dense"};
    if (const auto index = table.choice("views", views)) variant.views = views[*index];
    variant.scales = table.numbers("scales", 0.1, 8).value_or(variant.scales);
  }

  void read_network(TomlTable& table, Variant& variant) const {
    variant.source = experiment_.variants.size();
    variant.group = table.text("chart").value_or("");
    read_recipe(table, variant);
    if (const auto network = table.text("network")) {
      refuse_both(table, "network", "model", table.text("model").has_value());
      variant.network = *network;
      variant.keys.erase("model");
    }
    if (table.boolean("signal").value_or(false)) {
      variant.kind = Kind::signal;
    } else {
      read_views(table, variant);
      variant.filters = table.boolean("filters").value_or(false);
      variant.rates = table.numbers("rates", 1e-12, 1e30).value_or(std::vector<double>());
    }
    if (variant.rates.size() > most_rates) {
      refuse("{}: there are over {} rates; give fewer.", table.where("rates"), most_rates);
    }
    if (!variant.rates.empty()) {
      refuse_both(table, "rates", "lr", table.number("lr", 0, largest).has_value());
      variant.keys.erase("lr");
    }
    read_scales(table, variant);
    if (variant.network.empty() && !variant.keys.contains("model") && variant.base.empty()) {
      refuse("{}: variant '{}' has no network; give it a model, a network or a base.",
             table.where(), variant.name);
    }
  }

  static void refuse_both(const TomlTable& table, const char* key, const char* rival, bool both) {
    if (!both) return;
    refuse("{}: '{}' would do nothing beside '{}'; keep one.", table.where(rival), rival, key);
  }

  void apply(const std::vector<std::string>& settings) {
    folder_.clear();
    for (const std::string& setting : settings) {
      for (Variant& variant : experiment_.variants) {
        if (variant.kind == Kind::tested || variant.kind == Kind::ensemble) continue;
        TomlTable table = TomlTable::assignment(setting, "--set");
        read_recipe(table, variant);
        table.finish();
      }
    }
  }

  Claim read_claim(TomlTable& table) const {
    Claim claim{required(table, "text"), table.text("published").value_or("")};
    claim.measure = measures()[table.choice("measure", measure_names()).value_or(0)].name;
    claim.of = claim.other = find_variant(table, "of", required(table, "of"));
    const std::optional<std::string> minus = table.text("minus");
    const std::optional<std::string> over = table.text("over");
    refuse_both(table, "minus", "over", minus && over);
    if (minus || over) {
      claim.form = minus ? Claim::Form::difference : Claim::Form::ratio;
      claim.other = find_variant(table, minus ? "minus" : "over", minus ? *minus : *over);
    }
    claim.above = table.number("above", -largest, largest);
    claim.below = table.number("below", -largest, largest);
    table.finish();
    if (claim.above && claim.below ? *claim.above >= *claim.below : !claim.above && !claim.below) {
      refuse("{}: the claim has no range; give 'above', 'below', or both with 'above' the lower.",
             table.where());
    }
    if (const std::string_view need = unmet_need(claim); !need.empty()) {
      refuse("{}: the measure {} needs {}.", table.where("measure"), claim.measure, need);
    }
    return claim;
  }

  std::string_view unmet_need(const Claim& claim) const {
    if (claim.measure == "steps" && !experiment_.target_error) return "a target_error; add one";
    if (claim.measure == "time" && claim.form != Claim::Form::ratio) {
      return "two variants to time in turns; add 'over'";
    }
    const bool untrained = measure_named(claim.measure).untrained;
    for (const size_t index : {claim.of, claim.other}) {
      if ((experiment_.variants[index].kind == Kind::signal) == untrained) continue;
      return untrained ? "variants with signal = true; name those"
                       : "variants that train; name those";
    }
    return {};
  }

  Experiment& experiment_;
  fs::path folder_;
};

std::vector<std::string> built_in_names() {
  std::vector<std::string> names;
  for (const model::EmbeddedFile& file : experiment_files()) names.emplace_back(file.name);
  return names;
}

}  // namespace

bool Experiment::trains() const {
  return std::ranges::count(variants, Kind::trained, &Variant::kind) > 0;
}

const model::EmbeddedFile& built_in_experiment(const std::string& name) {
  return experiment_files()[index_of_name(name, built_in_names(), "experiment")];
}

Experiment load_experiment(const std::string& source, bool full,
                           const std::vector<std::string>& settings) {
  std::error_code ignored;
  const bool is_file =
      std::ranges::count(built_in_names(), source) == 0 &&
      (source.find_first_of("./") != std::string::npos || fs::is_regular_file(source, ignored));
  Experiment experiment{.name = fs::path(source).stem().string(), .full = full};
  // The limit on a file's size is parse()'s.
  experiment.text = is_file
                        ? std::string(MappedFile(source).text().substr(0, TomlTable::max_bytes + 1))
                        : std::string(built_in_experiment(source).text);
  Reader(experiment, is_file ? fs::absolute(source).parent_path() : fs::path())
      .read(TomlTable::parse(experiment.text, is_file ? source : "experiment " + source), settings);
  return experiment;
}

}  // namespace rectifier::reproduce
