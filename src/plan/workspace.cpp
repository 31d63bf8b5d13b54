#include "plan/workspace.h"

#include <algorithm>

namespace rectifier::plan {

void Workspace::bind(Plan& plan, FunctionRef<void()> unbind_all) {
  if (plan.arena_bytes() > arena_bytes_ || !arena_) {
    unbind_all();
    arena_.reset();
    arena_bytes_ = std::max<size_t>(plan.arena_bytes() / 8 * 9, 8);
    arena_ = backend_.allocate(arena_bytes_);
  }
  const backend::Program& program = plan.program();
  for (backend::TensorId id = 0; id < std::ssize(program.tensors); ++id) {
    const backend::Tensor& tensor = program.tensors[id];
    const bool hosts = tensor.persistent && (tensor.batched || tensor.name == input_name);
    const size_t bytes = program.bytes(id);
    if (!hosts || bytes <= room_[tensor.name]) continue;
    unbind_all();
    store_.forget(tensor.name);
    store_.address(tensor.name, bytes + bytes / 4);
    room_[tensor.name] = bytes + bytes / 4;
  }
  plan.bind(store_, arena_);
}

}  // namespace rectifier::plan
