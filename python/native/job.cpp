#include "job.h"

#include <exception>
#include <new>

#include "cli/text.h"

namespace rectifier::python {
namespace {

/// Taking the GIL from a busy thread costs 5 ms, which a short step must not pay each time.
constexpr auto poll_interval = std::chrono::milliseconds(100);

void raise(const char* kind, const char* message) try {
  const Object errors = own(PyImport_ImportModule("rectifier.errors"));
  const Object type = own(PyObject_GetAttrString(errors.get(), kind));
  PyErr_SetObject(type.get(), string(cli::printable(message)).get());
} catch (const Raised&) {
  return;
}

Object take_exception() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(value, traceback);
  Py_DecRef(type);
  Py_DecRef(traceback);
  return Object(value);
}

Object none() { return own(Py_BuildValue("")); }

Object scores_dict(const Scores& scores) {
  const Object top5 = scores.top5_error ? own(PyFloat_FromDouble(*scores.top5_error)) : none();
  return own(Py_BuildValue("{sL sd sd sO sd}", "images", static_cast<long long>(scores.images),
                           "loss", scores.loss, "top1_error", scores.top1_error, "top5_error",
                           top5.get(), "balanced_accuracy", scores.balanced_accuracy));
}

Object epoch_dict(const Epoch& epoch, int epochs) {
  const Object validation = epoch.validation ? scores_dict(*epoch.validation) : none();
  return own(Py_BuildValue("{si si sd sd sd sO sd sd sd}", "epoch", epoch.number, "epochs", epochs,
                           "lr", epoch.lr, "train_loss", epoch.train_loss, "train_top1_error",
                           epoch.train_top1_error, "validation", validation.get(),
                           "images_per_second", epoch.images_per_second, "data_wait",
                           epoch.data_wait, "seconds", epoch.seconds));
}

}  // namespace

void raise_current() {
  try {
    throw;
  } catch (const Raised&) {
    return;
  } catch (const InputError& error) {
    raise("InputError", error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    raise("Error", error.what());
  }
}

void Job::run(const std::function<void()>& work) {
  std::exception_ptr failure;
  std::string last_words;
  {
    WithoutGil without_gil;
    without_gil_ = &without_gil;
    try {
      work();
    } catch (const std::exception& error) {
      failure = std::current_exception();
      last_words = error.what();
    }
    erase_bar();
  }
  if (exception_) {
    // For a run, this says how to resume.
    if (failure)
      own(PyObject_CallMethod(exception_.get(), "add_note", "O", string(last_words).get()));
    PyErr_SetObject(own(PyObject_Type(exception_.get())).get(), exception_.get());
    throw Raised{};
  }
  if (failure) std::rethrow_exception(failure);
}

void Job::in_python(const std::function<void()>& call) {
  without_gil_->with_gil([&] {
    try {
      call();
    } catch (...) {
      raise_current();
      Object raised = take_exception();
      if (!exception_) exception_ = std::move(raised);
    }
  });
}

void Job::tell(const char* method, const std::function<Object()>& argument) {
  in_python([&] { own(PyObject_CallMethod(listener_, method, "O", argument().get())); });
}

void Job::show(const std::string& text) {
  tell("show", [&] { return string(text); });
}

void Job::warning(const std::string& message) {
  erase_bar();
  tell("warn", [&] { return string(cli::printable(message)); });
}

void Job::epoch_ended(const Epoch& epoch, int epochs) {
  Console::epoch_ended(epoch, epochs);
  if (!exception_) tell("epoch_ended", [&] { return epoch_dict(epoch, epochs); });
}

bool Job::stop_requested() {
  const auto now = std::chrono::steady_clock::now();
  if (!exception_ && now - last_poll_ >= poll_interval) {
    last_poll_ = now;
    in_python([] {
      if (PyErr_CheckSignals() != 0) throw Raised{};
    });
  }
  return exception_ != nullptr;
}

}  // namespace rectifier::python
