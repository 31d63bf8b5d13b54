#include "backend/reference/reference.h"

#include "backend/reference/context.h"
#include "base/error.h"
#include "base/memory.h"

namespace rectifier::backend::reference {
namespace {

class Loops final : public Kernel {
 public:
  Loops(const Program& program, const Operation& operation)
      : program_(program), operation_(operation) {}

  std::string name() const override { return "reference"; }
  void run(const Frame& frame, const Batch& batch) override {
    execute(program_, operation_, frame, batch);
  }

 private:
  const Program& program_;
  const Operation& operation_;
};

class Reference final : public Backend {
 public:
  explicit Reference(InputForm form) : form_(form) {}

  std::string device() const override { return "reference"; }
  std::string description() const override { return "plain loops in double precision"; }
  Precision precision() const override { return Precision::fp32; }
  ElementType activation_type() const override { return ElementType::f64; }
  ElementType weight_type(const Product& /*product*/, bool /*training*/) const override {
    return ElementType::f32;
  }
  InputForm input_form(const Product& /*first*/) const override { return form_; }
  size_t memory_budget() const override { return memory_limit() / 2; }

  std::unique_ptr<Kernel> make_kernel(const Program& program,
                                      std::span<const Operation> operations) override {
    return std::make_unique<Loops>(program, operations.front());
  }

 private:
  InputForm form_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(InputForm form) { return std::make_unique<Reference>(form); }

void execute(const Program& program, const Operation& operation, const Frame& frame,
             const Batch& batch) {
  std::visit(
      [&]<class Op>(const Op& op) {
        if constexpr (Collective<Op>) {
          fail("The reference has no kernel for {}.", describe(operation));
        } else {
          run(op, {program, frame, batch});
        }
      },
      operation);
}

}  // namespace rectifier::backend::reference
