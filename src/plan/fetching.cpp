#include "plan/fetching.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"

namespace rectifier::plan {

// A request is the parameter's index, a space and the tensor's name; an empty one is the last.

void serve_first_rank(const cluster::Ranks& ranks, const Part& part, Store& store,
                      FunctionRef<void()> work) {
  if (ranks.first()) {
    work();
    ranks.broadcast("");
    return;
  }
  for (std::string request; !(request = ranks.broadcast("")).empty();) {
    const model::Parameter& parameter = part.graph.parameters[std::stoi(request)];
    const model::Values own = store.get(request.substr(request.find(' ') + 1), parameter);
    const backend::Message message{0, const_cast<float*>(own.numbers.data()),
                                   own.numbers.size_bytes()};
    ranks.link().exchange({&message, 1}, {});
  }
}

model::Values fetch_whole(const cluster::Ranks& ranks, const Part& part, Store& store,
                          const std::string& name, int index) {
  if (!ranks.first()) fail("Only the first rank can have {}.", name);
  const std::vector<Range>& rows = part.rows[index];
  model::Values own = store.get(name, part.graph.parameters[index]);
  if (rows.size() < 2 || rows.back().empty()) return own;

  ranks.broadcast(fmt::format("{} {}", index, name));
  const size_t row = own.numbers.size() / rows.front().size();
  const size_t count = rows.back().end * row;
  const auto whole = std::make_shared_for_overwrite<float[]>(count);
  std::ranges::copy(own.numbers, whole.get());
  std::vector<backend::Message> receives;
  for (int peer = 1; peer < ranks.count(); ++peer) {
    receives.push_back(
        {peer, whole.get() + rows[peer].begin * row, rows[peer].size() * row * sizeof(float)});
  }
  ranks.link().exchange({}, receives);
  return {{whole.get(), count}, whole};
}

}  // namespace rectifier::plan
