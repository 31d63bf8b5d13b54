#pragma once

#include "python.h"

#include <chrono>
#include <functional>
#include <string>

#include "cli/console.h"

namespace rectifier::python {

/// Runs C++ without the GIL, and passes what it hears to a Python listener, which has the methods
/// `show(text)`, `warn(text)` and `epoch_ended(dict)`. An exception from the listener or from a
/// signal's handler, such as KeyboardInterrupt, stops the job cleanly and is then raised.
class Job : public cli::Console {
 public:
  Job(PyObject* listener, bool quiet) : Console(quiet), listener_(listener) {}

  /// Throws Raised, with the Python exception for whatever went wrong.
  void run(const std::function<void()>& work);
  /// What the command printed.
  const std::string& output() const { return output_; }

  void warning(const std::string& message) override;
  void epoch_ended(const Epoch& epoch, int epochs) override;
  bool stop_requested() override;
  void print(std::string_view text) override { output_ += text; }

 private:
  void show(const std::string& text) override;
  void in_python(const std::function<void()>& call);
  void tell(const char* method, const std::function<Object()>& argument);

  PyObject* listener_;
  WithoutGil* without_gil_ = nullptr;
  Object exception_;
  std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
  std::string output_;
};

/// Sets Python's exception from the C++ one that is being handled.
void raise_current();

}  // namespace rectifier::python
