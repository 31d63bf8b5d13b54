#include "backend/cpu/cpu.h"

#include <fmt/format.h>

#include "backend/cpu/peaks.h"
#include "backend/cpu/product_choice.h"
#include "base/error.h"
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
          tile_routines(isa),
          norm_routines(isa)};
}

class Cpu final : public Backend {
 public:
  Cpu(Precision precision, ThreadPool& pool, const Settings& settings)
      : precision_(precision),
        machine_(make_machine(precision, pool, settings.isa)),
        products_(machine_, settings) {}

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
  InputForm input_form(const Product& first) const override { return products_.input_form(first); }
  /// The rest is for kernels' scratch, the images and the system.
  size_t memory_budget() const override { return memory_limit() / 10 * 6; }

  std::unique_ptr<Kernel> make_kernel(const Program& program,
                                      std::span<const Operation> operations) override {
    if (auto kernel = products_.make_kernel(program, operations)) return kernel;
    if (auto kernel = make_normed_tail(program, operations)) return kernel;
    return std::visit(
        [&]<class Op>(const Op& op) -> KernelPointer {
          if constexpr (std::is_same_v<Op, Update>) {
            return make_updates(machine_, program, operations);
          } else if constexpr (Collective<Op> || requires { op.product; }) {
            fail("The CPU has no kernel for {}.", describe(op));
          } else {
            return cpu::make_kernel(machine_, program, op);
          }
        },
        operations.front());
  }

 private:
  /// Null unless a norm comes first, and only its tail's forward pass reads the result.
  KernelPointer make_normed_tail(const Program& program,
                                 std::span<const Operation> operations) const {
    if (operations.size() < 2) return nullptr;
    const auto* norm = std::get_if<NormForward>(&operations[0]);
    const auto* tail = std::get_if<TailForward>(&operations[1]);
    if (norm == nullptr || tail == nullptr || tail->input != norm->output ||
        tail->tail.saved == Saved::input)
      return nullptr;
    return cpu::make_kernel(machine_, program, *tail, norm);
  }

  Precision precision_;
  Machine machine_;
  ProductChoice products_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Precision precision, ThreadPool& pool,
                                      const Settings& settings) {
  return std::make_unique<Cpu>(precision, pool, settings);
}

}  // namespace rectifier::backend::cpu
