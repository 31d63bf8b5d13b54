#pragma once

#include <span>

#include "backend/backend.h"

// Floats on the host to and from a device's tensors of any floating type.
namespace rectifier::plan {

void upload_as(backend::Backend& backend, std::span<const float> values, ElementType type,
               void* device_memory);
void download_as(backend::Backend& backend, const void* device_memory, ElementType type,
                 std::span<float> values);

}  // namespace rectifier::plan
