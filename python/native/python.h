#pragma once

// Only the stable ABI is used, so that one wheel serves every Python from 3.11 on.
#include <Python.h>

#include <unistd.h>

#include <memory>
#include <string_view>

namespace rectifier::python {

/// Python's exception is set.
struct Raised {};

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Object = std::unique_ptr<PyObject, Release>;

/// Takes a new reference, which is null if the call that gave it raised.
inline Object own(PyObject* object) {
  if (object == nullptr) throw Raised{};
  return Object(object);
}

/// Bytes that are not UTF-8, as in a file's name, come back unchanged when the string is opened.
inline Object string(std::string_view text) {
  return own(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

template <class Range, class Convert>
Object list_of(const Range& items, const Convert& convert) {
  Object list = own(PyList_New(0));
  for (const auto& item : items) {
    if (PyList_Append(list.get(), convert(item).get()) != 0) throw Raised{};
  }
  return list;
}

/// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  ~WithoutGil() { take(); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  /// Runs `call`, which must not throw, with the GIL.
  template <class Call>
  void with_gil(const Call& call) {
    take();
    call();
    thread_ = PyEval_SaveThread();
  }

 private:
  void take() {
    // At exit, Python would end a daemon thread here by unwinding through our destructors.
    while (Py_IsInitialized() == 0) pause();
    PyEval_RestoreThread(thread_);
  }

  PyThreadState* thread_;
};

}  // namespace rectifier::python
