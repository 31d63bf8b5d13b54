#include "backend/cpu/product_choice.h"

#include <algorithm>
#include <limits>

#include "backend/cpu/band_convolution.h"
#include "backend/cpu/costs.h"
#include "backend/cpu/dense.h"
#include "backend/cpu/pixel_gradient.h"
#include "backend/cpu/window_product.h"
#include "backend/cpu/winograd.h"

namespace rectifier::backend::cpu {
namespace {

/// The second of `operations`, if it is an Op and the only reader of `passed`, which then need not
/// be stored.
template <class Op>
const Op* sole_reader(const Program& program, std::span<const Operation> operations,
                      TensorId passed) {
  const Op* next = operations.size() > 1 ? std::get_if<Op>(&operations[1]) : nullptr;
  if (next == nullptr || passed == no_tensor || program.tensors[passed].persistent) return nullptr;
  for (const Operation& operation : program.operations) {
    const int expected = &operation == &operations[1] ? 1 : 0;
    if (std::ranges::count(reads(operation), passed) != expected) return nullptr;
  }
  return next;
}

/// What a kernel may do together with the convolution with which `operations` start.
FusedTail find_tail(const Program& program, const ProductPass& op,
                    std::span<const Operation> operations) {
  if (op.pass == Pass::input_gradient) {
    const auto* next = sole_reader<TailBackward>(program, operations, op.input);
    const bool fits = next != nullptr && next->tail.input == op.product.input &&
                      next->tail.elementwise() && !next->tail.dropout;
    return {.gradient = fits ? next : nullptr};
  }
  const auto* norm = sole_reader<NormForward>(program, operations, op.result());
  const TensorId passed = norm != nullptr ? norm->output : op.result();
  const auto* next =
      sole_reader<TailForward>(program, operations.subspan(norm != nullptr ? 1 : 0), passed);
  if (next == nullptr || next->input != passed || next->tail.input != op.product.output ||
      next->tail.lrn || next->tail.dropout)
    return {};
  return {.norm = norm, .forward = next};
}

/// The corner of its maps that a pass must go over. A pool may leave a last row and column out, and
/// then their gradient is zero.
Shape needed_part(const Program& program, const ProductPass& op, const FusedTail& tail) {
  if (op.pass != Pass::weight_gradient) return tail.needed_part(written_map(op));
  for (const Operation& operation : program.operations) {
    const auto* maker = std::get_if<TailBackward>(&operation);
    if (maker != nullptr && maker->input_gradient == op.output &&
        maker->tail.input == op.product.output)
      return covered_part(maker->tail);
  }
  return op.product.output;
}

std::optional<Machine> with_bytes(Machine machine, Isa isa) {
  const auto routines = byte_routines(isa);
  if (!routines || machine.products.depth_per_word == 1) return std::nullopt;
  machine.products = *routines;
  return machine;
}

}  // namespace

ProductChoice::ProductChoice(const Machine& machine, const Settings& settings)
    : machine_(machine),
      bytes_(with_bytes(machine, settings.isa)),
      settings_(settings),
      direct_(direct_abilities()),
      bands_(band_routines(settings.isa)) {}

KernelPointer ProductChoice::make_kernel(const Program& program,
                                         std::span<const Operation> operations) {
  if (const auto* tail = std::get_if<TailBackward>(&operations.front())) {
    return make_pool_gradient(
        program, *tail, sole_reader<WeightGradient>(program, operations, tail->input_gradient));
  }
  if (const auto* cut = std::get_if<CutWindows>(&operations.front())) {
    const auto* pyramid = sole_reader<PyramidForward>(program, operations, cut->output);
    return pyramid != nullptr ? cpu::make_kernel(machine_, program, *pyramid, cut) : nullptr;
  }
  const auto op = ProductPass::of(operations.front());
  if (!op) return nullptr;
  if (op->product.kind == ProductKind::convolution)
    return make_convolution(program, *op, operations);
  if (op->product.kind == ProductKind::local) return make_local(machine_, program, *op);
  if (bytes_ && suits_differences(program, *op))
    return make_window_product(machine_, *bytes_, forms_, program, *op);
  const auto* update = sole_reader<Update>(program, operations, op->result());
  const bool fuses =
      update != nullptr && (update->rule == Rule::momentum || update->rule == Rule::nesterov);
  return make_dense(machine_, forms_, program, *op, fuses ? update : nullptr);
}

KernelPointer ProductChoice::make_pool_gradient(const Program& program, const TailBackward& op,
                                                const WeightGradient* next) const {
  if (next == nullptr || !op.tail.max_pools() || op.tail.pool->pad > 0 ||
      op.tail.saved == Saved::input || next->product.kind != ProductKind::convolution ||
      next->product.stride != 1 || next->product.groups != 1) {
    return nullptr;
  }
  const ProductPass dense = *ProductPass::of(*next);
  const double dense_cost =
      choose_method(program, dense, {}).cost + extra_pass_cost(machine_, dense, program.batch);
  if (sparse_cost(machine_, next->product, op.tail.output, program.batch) >= dense_cost)
    return nullptr;
  return make_sparse_gradient(machine_, program, op, *next);
}

KernelPointer ProductChoice::make_convolution(const Program& program, const ProductPass& op,
                                              std::span<const Operation> operations) {
  const Method method = choose_method(program, op, find_tail(program, op, operations));
  if (method.band != nullptr)
    return make_band_convolution(machine_, forms_, program, op, *method.band, method.tail);
  if (method.by_pixels) return make_pixel_gradient(machine_, program, op);
  if (method.tile == nullptr) return make_direct(machine_, forms_, program, op, method.tail);
  if (op.pass == Pass::weight_gradient)
    return make_winograd_weight_gradient(machine_, program, op, *method.tile,
                                         needed_part(program, op, {}));
  return make_winograd_convolution(machine_, forms_, program, op, *method.tile, method.tail);
}

ProductChoice::Method ProductChoice::choose_method(const Program& program, const ProductPass& op,
                                                   const FusedTail& tail) const {
  const Product& product = op.product;
  Method best{.cost = std::numeric_limits<double>::infinity()};
  const auto consider = [&](Method method, const auto& cost_of) {
    method.cost =
        cost_of(needed_part(program, op, method.tail)) -
        (method.tail.operation_count() > 0 ? extra_pass_cost(machine_, op, program.batch) : 0);
    if (method.cost < best.cost) best = method;
  };
  for (const TileRoutines& tile : machine_.tiles) {
    if (!can_use(tile.outputs, tile.taps, product)) continue;
    const bool fused = tail.forward == nullptr || winograd_fuses(tile, tail.forward->tail);
    consider({.tile = &tile, .tail = fused ? tail : FusedTail{}}, [&](const Shape& made) {
      return winograd_cost(machine_, tile, op, made, program.batch,
                           KeptWeights::last(program, op.weights));
    });
  }
  const bool shallow = op.pass == Pass::forward && product.groups == 1 &&
                       band_depth(machine_, product) <= usual_depth;
  for (const BandRoutines& band : bands_) {
    if (!shallow || !can_use(band.outputs, band.taps, product)) continue;
    consider({.band = &band, .tail = tail}, [&](const Shape& made) {
      return band_cost(machine_, band, product, made, program.batch);
    });
  }
  if (settings_.winograd != Winograd::always || (best.tile == nullptr && best.band == nullptr)) {
    if (op.pass == Pass::weight_gradient && product.groups == 1) {
      consider({.by_pixels = true}, [&](const Shape& /*made*/) {
        return pixel_gradient_cost(machine_, product, program.batch);
      });
    }
    const bool fused = tail.forward != nullptr && direct_fuses(tail.forward->tail);
    consider({.tail = fused ? tail : FusedTail{}}, [&](const Shape& /*made*/) {
      return direct_cost(machine_, direct_, op, program.batch);
    });
  }
  return best;
}

bool ProductChoice::can_use(int outputs, int taps, const Product& product) const {
  return settings_.winograd != Winograd::never && product.stride == 1 && product.kernel == taps &&
         product.pad < product.kernel &&
         (settings_.tile_outputs == 0 || settings_.tile_outputs == outputs);
}

}  // namespace rectifier::backend::cpu
