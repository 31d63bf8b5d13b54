#include "api/self_test.h"

#include <link.h>

#include <algorithm>
#include <filesystem>

#include "api/job.h"
#include "api/session.h"
#include "base/error.h"
#include "base/files.h"
#include "plan/conformance.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;

bool is_gpu(const backend::Backend& backend) { return !backend.shares_host_memory(); }

/// The size and time of the program, and of each of our libraries that it has loaded.
std::string build_stamp() {
  std::string stamp;
  const auto add = [](dl_phdr_info* object, size_t /*size*/, void* text) {
    const fs::path name = object->dlpi_name;
    if (!name.empty() && name.filename().string().find("rectifier") == std::string::npos) return 0;
    const fs::path file = name.empty() ? "/proc/self/exe" : name;
    std::error_code ignored;
    *static_cast<std::string*>(text) +=
        fmt::format("{} {}\n", fs::file_size(file, ignored),
                    fs::last_write_time(file, ignored).time_since_epoch().count());
    return 0;
  };
  dl_iterate_phdr(add, &stamp);
  return stamp;
}

/// The file whose presence says that this build passed on this hardware, driver and libraries.
fs::path pass_file(const backend::Backend& backend) {
  return cache_folder() / "devices" /
         fingerprint(fmt::format("{}\n{}\n{}\n{}", backend.device(), backend.description(),
                                 precision_name(backend.precision()), build_stamp()));
}

void remember(const backend::Backend& backend, bool passed) {
  const fs::path file = pass_file(backend);
  std::error_code error;
  if (!passed) {
    fs::remove(file, error);
    return;
  }
  try {
    fs::create_directories(file.parent_path(), error);
    write_file(file, backend.description() + '\n');
  } catch (const Error&) {
    return;  // Without a cache the test simply runs each time.
  }
}

DeviceCheck run_case(backend::Backend& backend, const plan::Case& test) {
  DeviceCheck check{backend.device(), precision_name(backend.precision()), test.graph.name};
  try {
    for (const auto compare : {plan::compare_kernels, plan::compare_training}) {
      for (const plan::Comparison& result : compare(backend, test)) {
        ++check.comparisons;
        if (result.error > 0) check.worst = std::max(check.worst, result.error / result.tolerance);
        if (result.passed()) continue;
        check.failures.push_back(fmt::format("{} from {} ({}) is off by {:.3g}, past {:.3g}",
                                             result.tensor, result.operations, result.kernel,
                                             result.error, result.tolerance));
      }
    }
  } catch (const Error& error) {
    check.failures.emplace_back(error.what());
  }
  return check;
}

/// The first failure, or nothing.
std::string first_failure(const std::vector<DeviceCheck>& checks) {
  for (const DeviceCheck& check : checks) {
    if (!check.failures.empty()) return check.failures.front();
  }
  return {};
}

/// The next usable device after `device` in the order that "auto" prefers.
std::string device_after(const std::string& device, const Machine& machine) {
  bool passed = false;
  for (const backend::DeviceInfo& info : machine.list()) {
    if (passed && info.problem.empty()) return info.device;
    passed = passed || info.device == device;
  }
  return "cpu";
}

}  // namespace

std::vector<DeviceCheck> test_device(backend::Backend& backend, bool quick, Observer& observer) {
  std::vector<plan::Case> cases = plan::conformance_cases();
  std::erase_if(cases, [&](const plan::Case& test) { return quick && !test.quick; });
  const std::string task =
      fmt::format("Testing {} in {}", backend.device(), precision_name(backend.precision()));
  std::vector<DeviceCheck> checks;
  for (const plan::Case& test : cases) {
    stop_if_requested(observer);
    checks.push_back(run_case(backend, test));
    observer.progress({task, std::ssize(checks), std::ssize(cases)});
  }
  if (is_gpu(backend)) remember(backend, first_failure(checks).empty());
  return checks;
}

std::unique_ptr<backend::Backend> open_tested(const std::string& device, const Machine& machine,
                                              Observer& observer) {
  for (std::string name = device;;) {
    std::unique_ptr<backend::Backend> backend = machine.open(name);
    std::error_code ignored;
    if (name == "cpu" || !is_gpu(*backend) || fs::exists(pass_file(*backend), ignored))
      return backend;
    name = backend->device();

    observer.notice(fmt::format("Testing {} against the reference, once for this build.", name));
    const std::string failure = first_failure(test_device(*backend, true, observer));
    backend.reset();  // The job gets a back end without the test's memory and tuning.
    if (failure.empty()) return machine.open(name);
    if (device != "auto") {
      fail("{} failed its self-test ({}); see 'rectifier devices --check', or use --device cpu.",
           name, failure);
    }
    observer.warning(
        fmt::format("{} failed its self-test ({}), so it is not used.", name, failure));
    name = device_after(name, machine);
  }
}

}  // namespace rectifier::api
