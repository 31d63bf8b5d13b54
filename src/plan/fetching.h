#pragma once

#include <string>

#include "base/function_ref.h"
#include "cluster/ranks.h"
#include "plan/placement.h"
#include "plan/store.h"

// How the first rank gets whole tensors of parameters that are split by channel.
namespace rectifier::plan {

/// Runs `work` on the first rank. The others answer its calls of fetch_whole() until it ends.
void serve_first_rank(const cluster::Ranks& ranks, const Part& part, Store& store,
                      FunctionRef<void()> work);

/// The tensor `name`, which has the form of the part's parameter `index` on each rank.
model::Values fetch_whole(const cluster::Ranks& ranks, const Part& part, Store& store,
                          const std::string& name, int index);

}  // namespace rectifier::plan
