#include <gtest/gtest.h>

#include <set>

#include "backend/cuda/host_backend.h"
#include "backend/cuda/kernels/channel_sums.h"
#include "support/conformance.h"
#include "support/spread_trial.h"

namespace rectifier::backend::cuda {
namespace {

class KernelsOnHost : public testing::TestWithParam<Precision> {};

TEST_P(KernelsOnHost, PassTheTableOfCases) {
  std::set<std::string> kernels;
  for (const plan::Case& test : plan::conformance_cases()) {
    test::HostBackend host(GetParam(), test.quick ? 132 : 1);
    const auto comparisons = plan::compare_kernels(host, test);
    test::expect_passed(test, comparisons);
    for (const plan::Comparison& comparison : comparisons) kernels.insert(comparison.kernel);
  }
  if (GetParam() == Precision::fp32) return;
  for (const char* name : {"tail, elementwise",
                           "tail, max 2/2",
                           "tail, max 3/3",
                           "tail, max 3/2",
                           "tail, pool",
                           "tail, LRN and max 3/2",
                           "tail, any channels",
                           "pyramid",
                           "pyramid, any channels",
                           "global average",
                           "moments",
                           "norm",
                           "norm and tail, elementwise",
                           "norm and tail, max 3/2",
                           "norm gradient",
                           "norm gradient, saved output",
                           "norm gradient, max 3/2",
                           "clip",
                           "trim",
                           "cut"}) {
    EXPECT_TRUE(kernels.contains(name)) << "no case reaches " << name;
  }
}

TEST_P(KernelsOnHost, MakeOneRanksUpdateOnSeveral) {
  const Precision precision = GetParam();
  const auto make = [&](ThreadPool&) { return std::make_unique<test::HostBackend>(precision, 1); };
  plan::Case test = test::like_alexnet_in_parts();
  test.options.clip = 0.5F;
  // In bf16, ranks round their parts of a gradient, and a unit may then cross a kink.
  test::expect_every_scheme_agrees(make, test, {3}, precision == Precision::fp32 ? 1e-5 : 0.2);
}

TEST_P(KernelsOnHost, TrainAsTheReferenceDoes) {
  test::HostBackend host(GetParam(), 3);
  for (const plan::Case& test : plan::conformance_cases()) {
    if (test.options.training && (test.quick || test.options.micro_batch > 0)) {
      test::expect_passed(test, plan::compare_training(host, test));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Precisions, KernelsOnHost,
                         testing::Values(Precision::mixed, Precision::fp32));

TEST(Divisor, AgreesWithDivision) {
  RandomStream random(1, Purpose::synthetic, 0);
  for (int round = 0; round < 20000; ++round) {
    const int divisor = std::max(static_cast<int>(random.bits() >> (1 + round % 31)), 1);
    for (const int number :
         {0, divisor - 1, divisor, INT32_MAX, static_cast<int>(random.bits() >> 1)}) {
      const auto [quotient, remainder] = Divisor(divisor).divide(number);
      ASSERT_EQ(quotient, number / divisor) << number << " / " << divisor;
      ASSERT_EQ(remainder, number % divisor);
    }
  }
}

TEST(SumRows, AddsNarrowAndWideTablesExactly) {
  for (const auto& [rows, columns] : {std::pair{1, 4}, {131, 36}, {7, 40004}}) {
    std::vector<float> table;
    for (int row = 1; row <= rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        table.push_back(static_cast<float>(row * (column % 13)));
      }
    }
    std::vector<float> sums(columns, NAN);
    sum_rows({}, table.data(), rows, columns, sums.data());
    for (int column = 0; column < columns; ++column) {
      ASSERT_EQ(sums[column], rows * (rows + 1) / 2 * (column % 13));
    }
  }
}

}  // namespace
}  // namespace rectifier::backend::cuda
