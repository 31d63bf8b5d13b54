#include <gtest/gtest.h>

#include <set>

#include "backend/cuda/hopper/host_convolution.h"
#include "backend/cuda/host_backend.h"
#include "support/conformance.h"

namespace rectifier::backend::cuda {
namespace {

/// Gives each convolution that has an epilogue the next of its schedules.
class HopperOnHost final : public test::HostBackend {
 public:
  HopperOnHost(int processors, size_t& turn)
      : HostBackend(Precision::mixed, processors), turn_(turn) {}

 private:
  Job make_job(const Target& target, std::span<const Operation> operations) override {
    const auto job = test::hopper_job(target, operations, turn_);
    turn_ += job ? 1 : 0;
    return job ? *job : portable_job(target, operations);
  }

  size_t& turn_;
};

TEST(HopperEpilogues, PassTheTableOfCasesOnTheHost) {
  const std::set<std::string> networks{"like vgg", "like resnet", "like resnet, partly frozen",
                                       "wide resnet", "plain residual"};
  std::set<std::string> sequels;
  size_t turn = 0;
  for (const plan::Case& test : plan::conformance_cases()) {
    if (!networks.contains(test.graph.name)) continue;
    // With few processors a block takes several tiles, and some runs of images pass it by.
    HopperOnHost host(4, turn);
    const auto comparisons = plan::compare_kernels(host, test);
    test::expect_passed(test, comparisons);
    for (const plan::Comparison& comparison : comparisons) {
      if (!comparison.kernel.starts_with("wgmma")) continue;
      sequels.insert(comparison.operations.substr(comparison.operations.find(", ") + 2));
    }
  }
  for (const char* sequel :
       {"bias+prelu", "bias+add+relu", "moments", "bias+prelu backward",
        "bias+relu backward, norm backward", "sum, bias+relu backward, norm backward",
        "sum, bias+leaky relu backward"}) {
    EXPECT_TRUE(sequels.contains(sequel))
        << sequel << " is not in " << testing::PrintToString(sequels);
  }
}

}  // namespace
}  // namespace rectifier::backend::cuda
