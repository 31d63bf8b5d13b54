// Stands in for libcuda.so.1, with the answers that test_devices.py puts in the environment.

#include <cstdlib>
#include <string>

namespace {

int answer(const char* variable) { return std::stoi(std::getenv(variable)); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names
extern "C" int cuInit(unsigned /*flags*/) { return answer("MOCK_STATUS"); }

extern "C" int cuDriverGetVersion(int* version) {
  *version = answer("MOCK_VERSION");
  return 0;
}
// NOLINTEND(readability-identifier-naming)
