#include "plan/store.h"

#include <atomic>
#include <utility>
#include <vector>

#include "base/error.h"
#include "plan/builder.h"
#include "plan/transfer.h"

namespace rectifier::plan {
namespace {

/// A filter is channels x taps in PyTorch's layout, and taps x channels in the engine's.
struct Filter {
  int64_t channels = 1;
  int64_t taps = 1;

  explicit Filter(const model::Parameter& parameter) {
    const auto& sizes = parameter.dimensions;
    if (parameter.role != model::Role::weights || sizes.size() < 4) return;
    channels = sizes[sizes.size() - 3];
    taps = sizes[sizes.size() - 2] * sizes.back();
  }
};

/// Transposes each of the `rows` x `columns` matrices that follow each other in `values`.
model::Values transpose_each(model::Values values, int64_t rows, int64_t columns) {
  if (rows == 1 || columns == 1) return values;
  std::vector<float> result(values.numbers.size());
  for (int64_t start = 0; start < std::ssize(result); start += rows * columns) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) {
        result[start + column * rows + row] = values.numbers[start + row * columns + column];
      }
    }
  }
  return model::Values::own(std::move(result));
}

model::Values to_engine_layout(const model::Parameter& parameter, const model::Values& values) {
  require_size(parameter, values);
  const Filter filter(parameter);
  return transpose_each(values, filter.channels, filter.taps);
}

}  // namespace

void require_size(const model::Parameter& parameter, const model::Values& values) {
  if (std::ssize(values.numbers) == parameter.elements()) return;
  refuse("{} needs {} values, but was given {}.", parameter.name, parameter.elements(),
         values.numbers.size());
}

uint64_t fresh_version() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

model::Values kept(const model::Values& values) {
  return values.owner ? values : model::Values::own({values.numbers.begin(), values.numbers.end()});
}

void* Store::address(const std::string& name, size_t bytes) {
  auto& memory = tensors_[name];
  if (!memory) memory = backend_.allocate(bytes);
  return const_cast<void*>(memory.get());  // only borrowed tensors are const, and none is written
}

void Store::pack(const backend::Program& program, std::span<const backend::TensorId> tensors) {
  const auto room = [&](backend::TensorId id) { return round_up<size_t>(program.bytes(id), 256); };
  size_t total = 0;
  for (const backend::TensorId id : tensors) total += room(id);
  const std::shared_ptr<std::byte> block = backend_.allocate(total);
  const std::byte* next = block.get();
  for (const backend::TensorId id : tensors) {
    tensors_[program.tensors[id].name] = {block, std::exchange(next, next + room(id))};
  }
}

void Store::write(const std::string& name, const void* host_memory, size_t bytes) {
  backend_.upload(address(name, bytes), host_memory, bytes);
}

void Store::read(const std::string& name, void* host_memory, size_t bytes) {
  backend_.download(host_memory, address(name, bytes), bytes);
}

void Store::put(const std::string& name, const model::Parameter& parameter,
                const model::Values& values, ElementType type) {
  const model::Values arranged = to_engine_layout(parameter, values);
  upload_as(backend_, arranged.numbers, type,
            address(name, arranged.numbers.size() * size_of(type)));
}

void Store::borrow(const std::string& name, const model::Parameter& parameter,
                   const model::Values& values) {
  if (!backend_.shares_host_memory()) return put(name, parameter, values);
  const model::Values arranged = kept(to_engine_layout(parameter, values));
  tensors_[name] = std::shared_ptr<const void>(arranged.owner, arranged.numbers.data());
}

void Store::supply(const backend::Program& program, const model::Parameter& parameter,
                   FunctionRef<model::Values()> values) {
  const backend::Tensor* master = find_tensor(program, parameter.name);
  const backend::Tensor* copy = find_tensor(program, copy_name(parameter.name));
  if (master == nullptr && copy == nullptr) return;
  const model::Values given = values();
  if (copy != nullptr) put(copy->name, parameter, given, copy->type);
  if (master == nullptr) return;
  master->constant ? borrow(master->name, parameter, given) : put(master->name, parameter, given);
}

model::Values Store::get(const std::string& name, const model::Parameter& parameter) {
  const auto count = static_cast<size_t>(parameter.elements());
  model::Values values;
  if (backend_.shares_host_memory()) {
    values.numbers = {static_cast<const float*>(address(name, count * sizeof(float))), count};
    values.owner = tensors_.at(name);
  } else {
    const auto copy = std::make_shared_for_overwrite<float[]>(count);
    read(name, copy.get(), count * sizeof(float));
    values = {{copy.get(), count}, copy};
  }
  const Filter filter(parameter);
  return transpose_each(values, filter.taps, filter.channels);
}

}  // namespace rectifier::plan
