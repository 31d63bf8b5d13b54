#include "api/self_test.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "api/listener.h"
#include "support/temporary_folder.h"

namespace rectifier::api {
namespace {

using backend::Backend;
using testing::HasSubstr;

class IdleKernel : public backend::Kernel {
 public:
  std::string name() const override { return "idle"; }
  void run(const backend::Frame& /*frame*/, const backend::Batch& /*batch*/) override {}
};

/// The CPU under a GPU's name. A broken one leaves out its updates.
class PretendGpu : public Backend {
 public:
  PretendGpu(std::unique_ptr<Backend> cpu, std::string driver, bool broken)
      : cpu_(std::move(cpu)), driver_(std::move(driver)), broken_(broken) {}

  std::string device() const override { return "cuda:0"; }
  std::string description() const override { return driver_; }
  backend::Precision precision() const override { return cpu_->precision(); }
  ElementType activation_type() const override { return cpu_->activation_type(); }
  ElementType weight_type(const backend::Product& product, bool training) const override {
    return cpu_->weight_type(product, training);
  }
  backend::InputForm input_form(const backend::Product& first) const override {
    return cpu_->input_form(first);
  }
  bool shares_host_memory() const override { return false; }
  size_t memory_budget() const override { return cpu_->memory_budget(); }
  std::unique_ptr<backend::Kernel> make_kernel(
      const backend::Program& program, std::span<const backend::Operation> operations) override {
    if (broken_ && std::holds_alternative<backend::Update>(operations.front())) {
      return std::make_unique<IdleKernel>();
    }
    return cpu_->make_kernel(program, operations);
  }

 private:
  std::unique_ptr<Backend> cpu_;
  std::string driver_;
  bool broken_;
};

class SelfTest : public testing::Test {
 protected:
  SelfTest() { setenv("RECTIFIER_CACHE", cache.path().c_str(), 1); }

  std::string open(const std::string& device, const std::string& driver, bool broken) {
    const auto open_one = [&](const std::string& name) -> std::unique_ptr<Backend> {
      auto cpu = backend::open_device("cpu", backend::Precision::fp32, pool, {});
      if (name == "cpu") return cpu;
      return std::make_unique<PretendGpu>(std::move(cpu), driver, broken);
    };
    const auto list = [] { return std::vector<backend::DeviceInfo>{{"cuda:0"}, {"cpu"}}; };
    heard = test::Listener();
    return open_tested(device, {open_one, list}, heard)->device();
  }

  test::TemporaryFolder cache;
  ThreadPool pool{1};
  test::Listener heard;
};

TEST_F(SelfTest, APassIsRememberedUntilTheDriverChanges) {
  EXPECT_EQ(open("auto", "driver 1", false), "cuda:0");
  EXPECT_THAT(heard.notices, HasSubstr("Testing cuda:0"));
  EXPECT_EQ(open("auto", "driver 1", false), "cuda:0");
  EXPECT_EQ(heard.notices, "");

  EXPECT_EQ(open("auto", "driver 2", true), "cpu");
  EXPECT_THAT(heard.warnings, HasSubstr("cuda:0 failed its self-test"));
  EXPECT_THAT([&] { open("cuda", "driver 2", true); },
              testing::ThrowsMessage<Error>(HasSubstr("--device cpu")));
}

TEST_F(SelfTest, TheCpuNeedsNone) {
  EXPECT_EQ(open("cpu", "", true), "cpu");
  EXPECT_EQ(heard.notices, "");
}

}  // namespace
}  // namespace rectifier::api
