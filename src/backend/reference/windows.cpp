#include "backend/reference/context.h"

namespace rectifier::backend::reference {

void run(const Trim& op, const Context& context) {
  const Numbers extents = context.load(op.extents);
  Numbers values = context.load(op.input);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t image = i / op.shape.elements();
    const int64_t pixel = i % op.shape.elements() / op.shape.channels;
    if (pixel / op.shape.width >= static_cast<int64_t>(extents[2 * image]) ||
        pixel % op.shape.width >= static_cast<int64_t>(extents[2 * image + 1])) {
      values[i] = op.fill;
    }
  }
  context.store(op.output, values);
}

void run(const CutWindows& op, const Context& context) {
  const Numbers maps = context.load(op.maps);
  const Numbers places = context.load(op.places);
  Numbers windows = context.zeros(op.output);
  for (int64_t i = 0; i < std::ssize(windows); ++i) {
    const int64_t window = i / op.window.elements();
    const int64_t pixel = i % op.window.elements() / op.window.channels;
    const auto corner = static_cast<int64_t>(places[2 * window]);
    const auto row_pixels = static_cast<int64_t>(places[2 * window + 1]);
    const int64_t source = corner + pixel / op.window.width * row_pixels + pixel % op.window.width;
    windows[i] = maps[source * op.window.channels + i % op.window.channels];
  }
  context.store(op.output, windows);
}

}  // namespace rectifier::backend::reference
