#include <fmt/format.h>

#include <algorithm>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

std::string device_table(const std::vector<Device>& devices) {
  Table table({"device", "hardware", "state"});
  for (const Device& device : devices) {
    const char* state = device.preferred ? "used by default" : "usable";
    table.add({device.name, device.description, device.problem.empty() ? state : device.problem});
  }
  return table.text();
}

std::string check_table(const std::vector<DeviceCheck>& checks) {
  Table table({"device", "precision", "network", ">tensors", ">worst/tolerance", "result"});
  std::string failures;
  for (const DeviceCheck& check : checks) {
    table.add({check.device, check.precision, check.network, grouped(check.comparisons),
               fmt::format("{:.2f}", check.worst), check.failures.empty() ? "passed" : "FAILED"});
    for (const std::string& failure : check.failures) {
      failures += fmt::format("{}, {}, {}: {}\n", check.device, check.precision, check.network,
                              printable(failure));
    }
  }
  return table.text() + (failures.empty() ? "" : '\n' + failures);
}

class Devices : public Command {
 public:
  Description describe() const override {
    return {"devices", "List the devices, or test them against the reference",
            "rectifier devices --check --quick"};
  }

  Arguments arguments() override {
    return Arguments{{"--check", "", &check_,
                      "Test each usable device in both precisions, or those named below"}} +
           check_arguments() + output_arguments(*this);
  }

  int run(Console& console) override {
    if (!check_) {
      refuse_given(check_arguments(), "without --check");
      const std::vector<Device> devices = list_devices();
      console.print(json ? json_line(devices) : device_table(devices));
      return 0;
    }
    const std::vector<DeviceCheck> checks = check_devices(options_, console);
    console.print(json ? json_line(checks) : check_table(checks));
    const auto passed = [](const DeviceCheck& check) { return check.failures.empty(); };
    return std::ranges::all_of(checks, passed) ? 0 : 1;
  }

 private:
  Arguments check_arguments() {
    return Arguments{{"--quick", "", &options_.quick, "Only the cases that take a few seconds"}} +
           compute_arguments(options_.compute);
  }

  DeviceCheckOptions options_;
  bool check_ = false;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace rectifier::cli
