#pragma once

#include <string>
#include <vector>

#include "rectifier/rectifier.h"

// Each result as one line of JSON.
namespace rectifier::cli {

std::string json_line(const TrainResult& result);
std::string json_line(const Evaluation& evaluation);
std::string json_line(const Prediction& prediction);
std::string json_line(const EmbedResult& result);
std::string json_line(const DataCheck& check);
std::string json_line(const PreviewResult& result);
std::string json_line(const Inspection& inspection);
std::string json_line(const BenchResult& result);
std::string json_line(const std::vector<ExperimentInfo>& experiments);
std::string json_line(const std::vector<Device>& devices);
std::string json_line(const std::vector<DeviceCheck>& checks);

}  // namespace rectifier::cli
