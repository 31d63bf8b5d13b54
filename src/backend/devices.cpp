#include "backend/devices.h"

#include "backend/cpu/cpu.h"
#include "base/error.h"

namespace rectifier::backend {

std::vector<DeviceInfo> list_devices() { return {{"cpu", cpu::describe_processor(), ""}}; }

std::unique_ptr<Backend> open_device(const std::string& device, Precision precision,
                                     ThreadPool& pool, const Notice& /*notice*/) {
  if (device != "auto" && device != "cpu") refuse("There is no device '{}'; use cpu.", device);
  return cpu::make_backend(precision, pool);
}

}  // namespace rectifier::backend
