#include "reproduce/json.h"

#include <limits>

#include "base/error.h"
#include "base/files.h"
#include "model/json.h"

namespace rectifier::reproduce {
namespace {

using model::Json;

constexpr int format_version = 1;

/// Each record's one list of members, for both reading and writing.
template <class Record, class Visit>
void for_each_member(Record& record, const Visit& visit) {
  using Plain = std::remove_const_t<Record>;
  if constexpr (std::is_same_v<Plain, Interval>) {
    visit("low", record.low);
    visit("high", record.high);
  } else if constexpr (std::is_same_v<Plain, Variance>) {
    visit("measured", record.measured);
    visit("theory", record.theory);
    visit("allowed", record.allowed);
  } else if constexpr (std::is_same_v<Plain, LayerVariances>) {
    visit("layer", record.layer);
    visit("forward", record.forward);
    visit("backward", record.backward);
  } else if constexpr (std::is_same_v<Plain, LayerSlope>) {
    visit("layer", record.layer);
    visit("mean", record.mean);
  } else {
    visit("signature", record.signature);
    visit("done", record.done);
    visit("seed", record.seed);
    visit("device", record.device);
    visit("lr", record.lr);
    visit("diverged", record.diverged);
    visit("seconds", record.seconds);
    visit("epoch_steps", record.epoch_steps);
    visit("chance_error", record.chance_error);
    visit("train_error", record.train_error);
    visit("train_loss", record.train_loss);
    visit("validation_error", record.validation_error);
    visit("top1_error", record.top1_error);
    visit("top5_error", record.top5_error);
    visit("images_per_second", record.images_per_second);
    visit("slopes", record.slopes);
    visit("variances", record.variances);
    visit("time_ratios", record.time_ratios);
  }
}

template <class T>
constexpr bool is_plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

template <class T>
Json write(const T& value) {
  if constexpr (is_plain<T>) {
    return value;
  } else if constexpr (requires { value.has_value(); }) {
    return value ? write(*value) : Json();
  } else if constexpr (requires { value.size(); }) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(write(item));
    return list;
  } else {
    Json object;
    for_each_member(value,
                    [&](const char* key, const auto& member) { object[key] = write(member); });
    return object;
  }
}

template <class T>
void read(const Json& json, T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    // JSON has no infinity and no NaN, so they were written as null.
    value = json.is_null() ? std::numeric_limits<T>::quiet_NaN() : json.get<T>();
  } else if constexpr (is_plain<T>) {
    value = json.get<T>();
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) read(json, value.emplace());
  } else if constexpr (requires { value.size(); }) {
    for (const Json& item : json.get_ref<const Json::array_t&>()) read(item, value.emplace_back());
  } else {
    for_each_member(value, [&](const char* key, auto& member) { read(json.at(key), member); });
  }
}

/// Without what is empty, or is there only for a resume.
Json runs_json(const std::vector<Outcome>& outcomes) {
  Json runs = Json::array();
  for (const Outcome& outcome : outcomes) {
    Json& run = runs.emplace_back(write(outcome));
    std::erase_if(run.get_ref<Json::object_t&>(), [](const auto& member) {
      return member.second.empty() || member.first == "signature" || member.first == "done";
    });
  }
  return runs;
}

Json variant_json(const Findings& findings, size_t index) {
  const VariantResult result = summarise(findings, index);
  const VariantOutcomes& outcomes = findings.variants[index];
  Json measures = Json::object();
  for (const Spread& spread : result.measures) {
    measures[spread.measure] = {
        {"mean", spread.mean}, {"deviation", write(spread.deviation)}, {"values", spread.values}};
  }
  return {{"name", result.name},
          {"scale", outcomes.scale},
          {"lr", write(result.lr)},
          {"diverged", result.diverged},
          {"measures", measures},
          {"runs", runs_json(outcomes.by_seed)},
          {"rates", runs_json(outcomes.by_rate)}};
}

Json claim_json(const Findings& findings, size_t index) {
  const ClaimResult result = judge(findings, index);
  const Claim& claim = findings.experiment.claims[index];
  return {{"text", result.text},          {"published", result.published},
          {"measure", claim.measure},     {"above", write(claim.above)},
          {"below", write(claim.below)},  {"measured", result.measured},
          {"value", write(result.value)}, {"interval", write(result.interval)},
          {"verdict", result.verdict}};
}

}  // namespace

void save_outcome(const std::filesystem::path& file, const Outcome& outcome) {
  Json json = write(outcome);
  json["format"] = format_version;
  write_file(file, model::dump_json(json) + '\n');
}

std::optional<Outcome> load_outcome(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file)) return {};
  try {
    const Json json = model::parse_json(MappedFile(file).text(), file.string());
    if (json.at("format").get<int>() > format_version) {
      refuse("{} is from a later Rectifier; upgrade, or choose another --out.", file.string());
    }
    Outcome outcome;
    read(json, outcome);
    return outcome;
  } catch (const Json::exception&) {
    refuse("{} is damaged; delete it and the run of the same name, which is then made again.",
           file.string());
  }
}

std::string results_json(const Findings& findings) {
  const Experiment& experiment = findings.experiment;
  Json json{{"format", format_version},      {"experiment", experiment.name},
            {"title", experiment.title},     {"full", experiment.full},
            {"seeds", experiment.seeds},     {"data", findings.data},
            {"devices", findings.devices()}, {"complete", findings.complete},
            {"variants", Json::array()},     {"claims", Json::array()}};
  for (size_t index = 0; index < experiment.variants.size(); ++index) {
    json["variants"].push_back(variant_json(findings, index));
  }
  for (size_t index = 0; index < experiment.claims.size(); ++index) {
    json["claims"].push_back(claim_json(findings, index));
  }
  return model::dump_json(json) + '\n';
}

std::optional<std::string> experiment_in(const std::filesystem::path& results) {
  if (!std::filesystem::is_regular_file(results)) return {};
  try {
    const Json json = model::parse_json(MappedFile(results).text(), results.string());
    if (!json.contains("claims") || !json.contains("variants")) return {};
    return json.at("experiment").get<std::string>();
  } catch (const Json::exception&) {
    return {};
  }
}

}  // namespace rectifier::reproduce
