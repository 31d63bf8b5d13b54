#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/function_ref.h"
#include "plan/plan.h"

namespace rectifier::plan {

/// The memory of plans that take turns: one arena, and one copy of each tensor that the host writes
/// or reads. Each grows to the most that a plan has needed.
class Workspace {
 public:
  explicit Workspace(backend::Backend& backend) : backend_(backend), store_(backend) {}

  Store& store() { return store_; }

  /// The plan's weights must be in the store. If it needs more room, the memory moves, and
  /// `unbind_all` must then unbind the other plans.
  void bind(Plan& plan, FunctionRef<void()> unbind_all);

 private:
  backend::Backend& backend_;
  Store store_;
  std::map<std::string, size_t> room_;  ///< the bytes of each tensor that the host uses
  std::shared_ptr<std::byte> arena_;
  size_t arena_bytes_ = 0;
};

}  // namespace rectifier::plan
