#include "support/conformance.h"

#include "backend/cpu/cpu.h"

namespace rectifier::backend::cpu {
namespace {

void check_kernels(Precision precision, int threads, const Settings& settings, size_t every = 1) {
  ThreadPool pool(threads);
  const auto backend = make_backend(precision, pool, settings);
  SCOPED_TRACE(backend->description());
  const std::vector<plan::Case> cases = plan::conformance_cases();
  for (size_t index = 0; index < cases.size(); index += every) {
    test::expect_passed(cases[index], plan::compare_kernels(*backend, cases[index]));
  }
}

TEST(Cpu, Direct) { check_kernels(Precision::mixed, 2, {.winograd = Winograd::never}); }
TEST(Cpu, Winograd) { check_kernels(Precision::mixed, 2, {.winograd = Winograd::always}); }
TEST(Cpu, WinogradFp32) { check_kernels(Precision::fp32, 3, {.winograd = Winograd::always}); }

}  // namespace
}  // namespace rectifier::backend::cpu
