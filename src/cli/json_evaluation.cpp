#include "cli/json.h"
#include "cli/json_parts.h"

namespace rectifier::cli {
namespace {

Json interval_json(const std::optional<Interval>& interval) {
  return interval ? Json::array({interval->low, interval->high}) : Json();
}

Json error_json(int64_t correct, int64_t images) {
  return images > 0 ? Json(static_cast<double>(images - correct) / static_cast<double>(images))
                    : Json();
}

Json metrics_json(const Metrics& metrics) {
  const std::vector<ClassScore>& classes = metrics.per_class;
  Json json = json_of(metrics.scores);
  json["top1_error_interval"] = interval_json(metrics.top1_interval);
  json["top5_error_interval"] = interval_json(metrics.top5_interval);
  json["roc_auc"] = json_or_null(metrics.roc_auc);
  json["per_class"] = object_of(classes, [&](const ClassScore& score) {
    return Json{{"images", score.images},
                {"top1_error", error_json(score.correct, score.images)},
                {"top5_error",
                 metrics.scores.top5_error ? error_json(score.top5_correct, score.images) : Json()},
                {"precision", json_or_null(score.precision())},
                {"recall", json_or_null(score.recall())},
                {"f1", json_or_null(score.f1())}};
  });
  json["confusion"] = array_of(metrics.confusion, [&](const Confusion& cell) {
    return Json{{"label", classes[cell.label].name},
                {"class", classes[cell.predicted].name},
                {"images", cell.images}};
  });
  return json;
}

Json comparison_json(const Comparison& comparison, const Metrics& own) {
  Json json = metrics_json(comparison);
  json["model"] = comparison.model.string();
  json["top1_error_difference"] = own.scores.top1_error - comparison.scores.top1_error;
  json["fixed"] = comparison.fixed;
  json["broken"] = comparison.broken;
  size_t label = 0;
  for (Json& score : json["per_class"]) {
    score["top1_error_difference"] =
        json_or_null(error_difference(own.per_class[label], comparison.per_class[label]));
    ++label;
  }
  return json;
}

}  // namespace

Json json_of(const Scores& scores) {
  return {{"images", scores.images},
          {"top1_error", scores.top1_error},
          {"top5_error", json_or_null(scores.top5_error)},
          {"balanced_accuracy", scores.balanced_accuracy},
          {"loss", scores.loss}};
}

Json json_of(const std::vector<SkippedFile>& skipped) {
  return array_of(skipped, [](const SkippedFile& file) {
    return Json{{"path", file.path}, {"reason", file.reason}};
  });
}

std::string json_line(const Evaluation& evaluation) {
  Json json = metrics_json(evaluation);
  json["skipped"] = json_of(evaluation.skipped);
  if (evaluation.against) json["against"] = comparison_json(*evaluation.against, evaluation);
  return line(json);
}

std::string json_line(const Prediction& prediction) {
  const auto guess_json = [](const Guess& guess) {
    return Json{{"class", guess.name}, {"probability", guess.probability}};
  };
  return line({{"path", prediction.path}, {"top", array_of(prediction.top, guess_json)}});
}

std::string json_line(const EmbedResult& result) {
  return line({{"out", result.out.string()},
               {"paths", result.paths.string()},
               {"images", result.images},
               {"features", result.features},
               {"skipped", json_of(result.skipped)}});
}

}  // namespace rectifier::cli
