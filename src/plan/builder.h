#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "backend/program.h"

namespace rectifier::plan {

// The names of the persistent tensors. A parameter's own name is that of its master weights.
inline std::string velocity_name(const std::string& parameter) { return parameter + " velocity"; }
inline std::string copy_name(const std::string& parameter) { return parameter + " copy"; }
inline std::string gradient_name(const std::string& parameter) { return parameter + " gradient"; }
constexpr const char* mean_name = "mean";
constexpr const char* probabilities_name = "probabilities";
inline const char* totals_name(bool training) { return training ? "training totals" : "totals"; }

/// A program as the planner writes it, with what the back end need not know.
struct ProgramBuilder {
  backend::Program program;
  std::vector<std::string> layers;  ///< the layer that each operation belongs to
  std::map<backend::TensorId, std::vector<int32_t>> tables;  ///< the contents of Gather's tables

  /// A tensor with `elements` for each image, that lives within a step.
  backend::TensorId map(std::string name, ElementType type, int64_t elements);
  /// A tensor that does not grow with the batch and lives within a step.
  backend::TensorId temporary(std::string name, ElementType type, int64_t elements);
  /// The persistent tensor of that name, which is added if it is new.
  backend::TensorId persistent(const std::string& name, ElementType type, int64_t elements);
  backend::TensorId table(const std::string& name, std::vector<int32_t> entries);

  void emit(std::string layer, backend::Operation operation);
};

}  // namespace rectifier::plan
