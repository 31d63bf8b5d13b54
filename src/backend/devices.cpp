#include "backend/devices.h"

#include "backend/reference/reference.h"
#include "base/error.h"

namespace rectifier::backend {

std::vector<DeviceInfo> list_devices() { return {{"cpu", "reference loops", ""}}; }

std::unique_ptr<Backend> open_device(const std::string& device, Precision /*precision*/,
                                     ThreadPool& /*pool*/, const Notice& /*notice*/) {
  if (device != "auto" && device != "cpu") refuse("There is no device '{}'; use cpu.", device);
  return reference::make_backend();
}

}  // namespace rectifier::backend
