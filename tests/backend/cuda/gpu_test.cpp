#include <gtest/gtest.h>

#include "backend/devices.h"
#include "support/conformance.h"

// These run only on a machine with a GPU.
namespace rectifier::backend {
namespace {

class OnGpu : public testing::TestWithParam<Precision> {
 protected:
  void SetUp() override {
    const DeviceInfo first = list_devices().front();
    if (first.device == "cpu") GTEST_SKIP() << "there is no GPU";
    gpu = open_device(first.device, GetParam(), pool, {});
  }

  ThreadPool pool;
  std::unique_ptr<Backend> gpu;
};

TEST_P(OnGpu, KernelsPassTheTableOfCases) {
  for (const plan::Case& test : plan::conformance_cases()) {
    test::expect_passed(test, plan::compare_kernels(*gpu, test));
  }
}

TEST_P(OnGpu, WholeStepsMatchTheReference) {
  for (const plan::Case& test : plan::conformance_cases()) {
    test::expect_passed(test, plan::compare_training(*gpu, test));
  }
}

INSTANTIATE_TEST_SUITE_P(Precisions, OnGpu, testing::Values(Precision::mixed, Precision::fp32));

}  // namespace
}  // namespace rectifier::backend
