#include "train/state.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/json.h"

namespace rectifier::train {
namespace {

using Json = nlohmann::json;

constexpr const char* state_key = "run_state";

Json epoch_json(const Epoch& epoch, bool with_times) {
  Json json{{"lr", epoch.lr}, {"loss", epoch.train_loss}, {"top1_error", epoch.train_top1_error}};
  if (const auto& scores = epoch.validation) {
    json["validation"] = {{"images", scores->images},
                          {"loss", scores->loss},
                          {"top1_error", scores->top1_error},
                          {"balanced_accuracy", scores->balanced_accuracy}};
    if (scores->top5_error) json["validation"]["top5_error"] = *scores->top5_error;
  }
  if (with_times) {
    json.update({{"images_per_second", epoch.images_per_second},
                 {"data_wait", epoch.data_wait},
                 {"seconds", epoch.seconds}});
  }
  return json;
}

Scores scores_from(const Json& json) {
  Scores scores{.images = json.at("images"),
                .loss = json.at("loss"),
                .top1_error = json.at("top1_error"),
                .balanced_accuracy = json.at("balanced_accuracy")};
  if (json.contains("top5_error")) scores.top5_error = json.at("top5_error").get<double>();
  return scores;
}

Epoch epoch_from(const Json& json, int number) {
  Epoch epoch{.number = number,
              .lr = json.at("lr"),
              .train_loss = json.at("loss"),
              .train_top1_error = json.at("top1_error"),
              .images_per_second = json.value("images_per_second", 0.0),
              .data_wait = json.value("data_wait", 0.0),
              .seconds = json.value("seconds", 0.0)};
  if (json.contains("validation")) epoch.validation = scores_from(json.at("validation"));
  return epoch;
}

State parse_state(const Json& json) {
  State state{.finished = json.at("finished")};
  for (const Json& epoch : json.at("epochs")) {
    state.history.push_back(epoch_from(epoch, static_cast<int>(state.history.size()) + 1));
  }
  if (state.finished) return state;
  state.batch_size = json.at("batch_size");
  state.batches = json.at("batches");
  state.totals = {json.at("images"), json.at("loss"), json.at("top1_errors")};
  state.seconds = json.at("seconds");
  state.waiting_seconds = json.at("waiting_seconds");
  state.hardware = json.at("hardware");
  state.tuning = json.at("tuning");
  return state;
}

}  // namespace

model::Metadata to_metadata(const State& state) {
  Json json{{"finished", state.finished}, {"epochs", Json::array()}};
  for (const Epoch& epoch : state.history) {
    json["epochs"].push_back(epoch_json(epoch, !state.finished));
  }
  if (!state.finished) {
    json.update({{"batch_size", state.batch_size},
                 {"batches", state.batches},
                 {"images", state.totals.images},
                 {"loss", state.totals.loss},
                 {"top1_errors", state.totals.top1_errors},
                 {"seconds", state.seconds},
                 {"waiting_seconds", state.waiting_seconds},
                 {"hardware", state.hardware},
                 {"tuning", state.tuning}});
  }
  return {{state_key, json.dump()}};
}

State state_from(const model::Metadata& metadata, const std::string& origin) {
  const auto found = metadata.find(state_key);
  try {
    return parse_state(model::parse_json(found != metadata.end() ? found->second : "{}", origin));
  } catch (const Json::exception&) {
    refuse("{} does not hold a run's state; put the run's own file back, or start a new run.",
           origin);
  }
}

}  // namespace rectifier::train
