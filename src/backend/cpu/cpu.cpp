#include "backend/cpu/cpu.h"

#include <fmt/format.h>

#include <limits>

#include "backend/cpu/costs.h"
#include "backend/cpu/peaks.h"
#include "backend/cpu/winograd.h"
#include "base/memory.h"

namespace rectifier::backend::cpu {
namespace {

Machine make_machine(Precision precision, ThreadPool& pool, Isa isa) {
  const bool mixed = precision == Precision::mixed;
  // Maps are bf16 only where oneDNN multiplies it in hardware. Pairs of int16 double the rate from
  // AVX2 up; NEON's widening products are no faster than its f32.
  const bool bf16 = mixed && isa >= Isa::avx512 && direct_abilities().bf16;
  return {pool,
          bf16 ? ElementType::bf16 : ElementType::f32,
          product_routines(isa, mixed && isa >= Isa::avx2),
          pointwise_routines(isa),
          window_routines(isa),
          tile_routines(isa)};
}

/// The second of `operations`, if it is an Op.
template <class Op>
const Op* next_as(std::span<const Operation> operations) {
  return operations.size() > 1 ? std::get_if<Op>(&operations[1]) : nullptr;
}

class Cpu final : public Backend {
 public:
  Cpu(Precision precision, ThreadPool& pool, const Settings& settings)
      : precision_(precision),
        settings_(settings),
        direct_(direct_abilities()),
        machine_(make_machine(precision, pool, settings.isa)) {}

  std::string device() const override { return "cpu"; }
  std::string description() const override {
    return fmt::format("{}; {} threads, {} maps, {} products", describe_processor(),
                       machine_.threads(), name_of(machine_.activation_type),
                       machine_.arithmetic());
  }
  Precision precision() const override { return precision_; }
  Peaks measure_peaks() override { return cpu::measure_peaks(machine_); }

  ElementType activation_type() const override { return machine_.activation_type; }
  ElementType weight_type(const Product& /*product*/, bool /*training*/) const override {
    return ElementType::f32;
  }
  InputForm input_form(const Product& first) const override { return {.fold = first.stride > 1}; }
  /// The rest is for kernels' scratch, the images and the system.
  size_t memory_budget() const override { return memory_limit() / 10 * 6; }

  std::unique_ptr<Kernel> make_kernel(const Program& program,
                                      std::span<const Operation> operations) override {
    if (const auto op = ProductPass::of(operations.front()))
      return make_product(program, *op, operations);
    return std::visit(
        [&]<class Op>(const Op& op) -> KernelPointer {
          if constexpr (std::is_same_v<Op, Update>) {
            return make_updates(machine_, program, operations);
          } else if constexpr (std::is_same_v<Op, TailBackward>) {
            return make_tail_gradient(program, op, next_as<WeightGradient>(operations));
          } else if constexpr (requires { op.product; }) {
            return nullptr;  // taken above
          } else {
            return cpu::make_kernel(machine_, program, op);
          }
        },
        operations.front());
  }

 private:
  /// A convolution by Winograd's method, or directly if there is no tile.
  struct Method {
    const TileRoutines* tile;
    double cost;
  };

  KernelPointer make_tail_gradient(const Program& program, const TailBackward& op,
                                   const WeightGradient* next) const {
    // A weight gradient that comes straight after has no input gradient beside it.
    if (next != nullptr && next->output_gradient == op.input_gradient && op.tail.max_pools() &&
        op.tail.saved != Saved::input && next->product.kind == ProductKind::convolution &&
        next->product.stride == 1 && next->product.groups == 1) {
      const ProductPass dense = *ProductPass::of(*next);
      const double dense_cost =
          choose_method(program, dense, [](const TileRoutines&) { return false; }).cost +
          extra_pass_cost(machine_, dense, program.batch);
      if (sparse_cost(machine_, next->product, op.tail.output, program.batch) < dense_cost) {
        return make_sparse_gradient(machine_, program, op, *next);
      }
    }
    return cpu::make_kernel(machine_, program, op);
  }

  KernelPointer make_product(const Program& program, const ProductPass& op,
                             std::span<const Operation> operations) const {
    if (op.product.kind == ProductKind::convolution)
      return make_convolution(program, op, operations);
    if (op.product.kind == ProductKind::local) return make_local(machine_, program, op);
    const auto* update = next_as<Update>(operations);
    const bool fuses = update != nullptr && update->gradient == op.weights &&
                       !program.tensors[op.weights].persistent;
    return make_dense(machine_, program, op, fuses ? update : nullptr);
  }

  KernelPointer make_convolution(const Program& program, const ProductPass& op,
                                 std::span<const Operation> operations) const {
    const auto* tail = next_as<TailForward>(operations);
    if (op.pass != Pass::forward || (tail != nullptr && tail->input != op.output)) tail = nullptr;
    const auto* gradient = next_as<TailBackward>(operations);
    const bool takes_gradient = op.pass == Pass::input_gradient && gradient != nullptr &&
                                gradient->output_gradient == op.input &&
                                gradient->tail.input == op.product.input &&
                                gradient->tail.elementwise() && !gradient->tail.dropout;
    const auto fuses = [&](const TileRoutines& tile) {
      return takes_gradient || (tail != nullptr && winograd_fuses(tile, tail->tail));
    };

    const TileRoutines* best = choose_method(program, op, fuses).tile;
    if (best == nullptr) return make_direct(machine_, program, op);
    if (op.pass == Pass::weight_gradient)
      return make_winograd_weight_gradient(machine_, program, op, *best);
    return make_winograd_convolution(machine_, program, op, *best, fuses(*best) ? tail : nullptr,
                                     takes_gradient ? gradient : nullptr);
  }

  Method choose_method(const Program& program, const ProductPass& op,
                       FunctionRef<bool(const TileRoutines&)> fuses) const {
    Method best{nullptr, settings_.winograd == Winograd::always
                             ? std::numeric_limits<double>::infinity()
                             : direct_cost(machine_, direct_, op, program.batch)};
    for (const TileRoutines& tile : machine_.tiles) {
      if (!can_use(tile, op.product)) continue;
      const double cost = winograd_cost(machine_, tile, op, program.batch, program.training) -
                          (fuses(tile) ? extra_pass_cost(machine_, op, program.batch) : 0);
      if (cost < best.cost) best = {&tile, cost};
    }
    return best;
  }

  bool can_use(const TileRoutines& tile, const Product& product) const {
    return settings_.winograd != Winograd::never && product.stride == 1 &&
           product.kernel == tile.taps && product.pad < product.kernel &&
           (settings_.tile_outputs == 0 || settings_.tile_outputs == tile.outputs);
  }

  Precision precision_;
  Settings settings_;
  DirectAbilities direct_;
  Machine machine_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Precision precision, ThreadPool& pool,
                                      const Settings& settings) {
  return std::make_unique<Cpu>(precision, pool, settings);
}

}  // namespace rectifier::backend::cpu
