#include "cli/json.h"

#include <functional>

#include "cli/json_parts.h"

namespace rectifier::cli {
namespace {

Json plan_json(const Plan& plan) {
  const auto step_json = [](const PlanStep& step) {
    Json json{{"layer", step.layer},
              {"operations", step.operations},
              {"kernel", step.kernel},
              {"multiply_adds", step.multiply_adds},
              {"bytes", step.bytes}};
    if (step.seconds > 0) json["seconds"] = step.seconds;
    return json;
  };
  return {{"device", plan.device},
          {"mode", plan.training ? "train" : "infer"},
          {"batch", plan.batch},
          {"micro_batch", plan.micro_batch},
          {"arena_bytes", plan.arena_bytes},
          {"persistent_bytes", plan.persistent_bytes},
          {"steps", array_of(plan.steps, step_json)}};
}

Json layer_json(const LayerInfo& layer) {
  Json json{{"name", layer.name},
            {"description", layer.description},
            {"inputs", layer.inputs},
            {"height", layer.height},
            {"width", layer.width},
            {"channels", layer.channels},
            {"parameters", layer.parameters},
            {"multiply_adds", layer.multiply_adds}};
  if (const auto& slopes = layer.slopes) {
    json["slopes"] = {{"min", slopes->least}, {"mean", slopes->mean}, {"max", slopes->most}};
  }
  if (layer.signal) {
    json["forward_variance"] = layer.signal->forward;
    json["backward_variance"] = layer.signal->backward;
  }
  return json;
}

Json near_duplicate_json(const NearDuplicate& pair) {
  return {{"paths", Json::array({pair.first.path, pair.second.path})},
          {"splits", Json::array({pair.first.split, pair.second.split})},
          {"labels", Json::array({pair.first.label, pair.second.label})},
          {"distance", pair.distance},
          {"ratio", pair.ratio}};
}

Json suspect_json(const SuspectLabel& suspect) {
  return {{"path", suspect.image.path},       {"split", suspect.image.split},
          {"label", suspect.image.label},     {"suggested", suspect.suggested},
          {"neighbours", suspect.neighbours}, {"with_suggested", suspect.with_suggested},
          {"with_label", suspect.with_label}};
}

}  // namespace

std::string json_line(const TrainResult& result) {
  return line({{"run", result.run.string()},
               {"model", result.best_model.string()},
               {"report", result.report.string()},
               {"epochs", result.epochs.size()},
               {"best_epoch", result.best_epoch},
               {"validation", json_or_null(result.epochs.at(result.best_epoch - 1).validation)}});
}

std::string json_line(const DataCheck& check) {
  const auto splits_json = [](const ClassImages& images) {
    return Json{{"train", images.train}, {"validation", images.validation}, {"test", images.test}};
  };
  const auto duplicate_json = [](const DuplicateFiles& files) {
    return Json{{"paths", files.paths},
                {"across_splits", files.across_splits},
                {"across_labels", files.across_labels}};
  };
  Json json{{"layout", check.layout},
            {"classes", object_of(check.classes, std::mem_fn(&ClassImages::total))},
            {"splits", object_of(check.classes, splits_json)},
            {"skipped", json_of(check.skipped)},
            {"duplicates", array_of(check.duplicates, duplicate_json)},
            {"imbalance", check.imbalance},
            {"network", check.network},
            {"obstacle", check.obstacle.empty() ? Json() : Json(check.obstacle)}};
  if (const auto& found = check.by_features) {
    json["near_duplicates"] = array_of(found->near_duplicates, near_duplicate_json);
    json["suspect_labels"] = array_of(found->suspect_labels, suspect_json);
  }
  return line(json);
}

std::string json_line(const PreviewResult& result) {
  return line({{"height", result.height}, {"width", result.width}});
}

std::string json_line(const Inspection& inspection) {
  Json json{{"name", inspection.name},
            {"parameters", inspection.parameters},
            {"multiply_adds", inspection.multiply_adds},
            {"classes", inspection.classes},
            {"layers", array_of(inspection.layers, layer_json)}};
  if (!inspection.preprocessing.empty()) json["preprocessing"] = inspection.preprocessing;
  if (!inspection.signal_source.empty()) json["signal_source"] = inspection.signal_source;
  if (inspection.plan) json["plan"] = plan_json(*inspection.plan);
  return line(json);
}

std::string json_line(const BenchResult& result) {
  Json json{{"network", result.network},
            {"device", result.plan.device},
            {"mode", result.plan.training ? "train" : "infer"},
            {"batch", result.plan.batch},
            {"micro_batch", result.plan.micro_batch},
            {"steps", result.steps},
            {"seconds", result.seconds},
            {"first_step_seconds", result.first_step_seconds},
            {"images_per_second", result.images_per_second},
            {"peak_memory_mb", result.peak_memory_mb},
            {"ranks", result.ranks}};
  if (!result.parallel.empty()) {
    json["parallel"] = result.parallel;
    json["bytes_per_step"] = result.bytes_per_step;
  }
  if (result.peaks) {
    json["peaks"] = {{"multiply_adds_per_second", result.peaks->multiply_adds_per_second},
                     {"bytes_per_second", result.peaks->bytes_per_second}};
    json["profile"] = plan_json(result.plan)["steps"];
  }
  return line(json);
}

std::string json_line(const std::vector<ExperimentInfo>& experiments) {
  const auto experiment_json = [](const ExperimentInfo& info) {
    return Json{{"name", info.name}, {"title", info.title}, {"data", info.data}};
  };
  return line({{"experiments", array_of(experiments, experiment_json)}});
}

std::string json_line(const std::vector<Device>& devices) {
  const auto device_json = [](const Device& device) {
    return Json{{"name", device.name},
                {"description", device.description},
                {"problem", device.problem.empty() ? Json() : Json(device.problem)},
                {"preferred", device.preferred}};
  };
  return line({{"devices", array_of(devices, device_json)}});
}

std::string json_line(const std::vector<DeviceCheck>& checks) {
  const auto check_json = [](const DeviceCheck& check) {
    return Json{{"device", check.device},   {"precision", check.precision},
                {"network", check.network}, {"comparisons", check.comparisons},
                {"worst", check.worst},     {"failures", check.failures}};
  };
  return line({{"checks", array_of(checks, check_json)}});
}

}  // namespace rectifier::cli
