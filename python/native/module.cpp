// The extension module. rectifier/_rectifier.pyi gives its functions' signatures.
#include "job.h"

#include <deque>
#include <vector>

#include "cli/arguments.h"
#include "rectifier/model.h"
#include "rectifier/names.h"

namespace rectifier::python {
namespace {

constexpr const char* model_capsule = "rectifier.model";

template <class... Targets>
void unpack(PyObject* arguments, const char* format, Targets... targets) {
  if (PyArg_ParseTuple(arguments, format, targets...) == 0) throw Raised{};
}

/// Refuses a string with a NUL.
std::string file_system_text(PyObject* text) {
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(text, &bytes) == 0) throw Raised{};
  return PyBytes_AsString(Object(bytes).get());
}

Object path_string(const std::string& path) {
  return own(PyUnicode_DecodeFSDefaultAndSize(path.data(), std::ssize(path)));
}

cli::Command& parse(const cli::Commands& commands, PyObject* list) {
  std::vector<std::string> words;
  for (Py_ssize_t i = 0; i < PyList_Size(list); ++i) {
    words.push_back(file_system_text(PyList_GetItem(list, i)));
  }
  cli::Command* command = cli::parse(commands, words);
  if (command == nullptr) throw InputError("help is no option here; call Python's help().");
  return *command;
}

Object run(PyObject* arguments) {
  PyObject* words = nullptr;
  PyObject* listener = nullptr;
  unpack(arguments, "O!O", &PyList_Type, &words, &listener);
  const cli::Commands commands = cli::all_commands();
  cli::Command& command = parse(commands, words);
  Job job(listener, command.quiet);
  job.run([&] {
    try {
      command.run(job);
    } catch (const InputError&) {
      // `check` gives its result first, and that names the obstacle.
      if (command.describe().name != "check" || job.output().empty()) throw;
    }
  });
  return string(job.output());
}

/// A model, with the options that `predict` has for it.
class Load : public cli::Command {
 public:
  cli::Description describe() const override { return {"load"}; }

  cli::Arguments arguments() override {
    return cli::Arguments{{"MODEL", "", &options_.model}, {"--quiet", "", &quiet}} +
           cli::protocol_arguments(options_.protocol, scales_) +
           cli::compute_arguments(options_.compute);
  }

  int run(cli::Console& console) override {
    options_.protocol.scales = cli::parse_scales(scales_);
    model_.emplace(options_, console);
    return 0;
  }

  /// A forked child has none of the model's threads.
  bool is_ours() const { return getpid() == process_; }

  LoadedModel& model() {
    if (!is_ours()) throw InputError("The model was loaded before a fork; load it again here.");
    return model_.value();
  }

 private:
  LoadOptions options_;
  std::optional<std::string> scales_;
  std::optional<LoadedModel> model_;
  pid_t process_ = getpid();
};

Load& load_in(PyObject* capsule) {
  void* load = PyCapsule_GetPointer(capsule, model_capsule);
  if (load == nullptr) throw Raised{};
  return *static_cast<Load*>(load);
}

Object load(PyObject* arguments) {
  PyObject* words = nullptr;
  PyObject* listener = nullptr;
  unpack(arguments, "O!O", &PyList_Type, &words, &listener);
  cli::Commands commands;
  commands.push_back(std::make_unique<Load>());
  auto& command = static_cast<Load&>(parse(commands, words));
  Job job(listener, command.quiet);
  job.run([&] { command.run(job); });
  const Object capsule = own(PyCapsule_New(&command, model_capsule, [](PyObject* self) {
    if (const Load* held = &load_in(self); held->is_ours()) delete held;
  }));
  std::ignore = commands.front().release();
  return own(Py_BuildValue("OO", capsule.get(), list_of(command.model().classes(), string).get()));
}

/// The arguments (model, images, skip_unreadable, listener) of a call on a model. An image is a
/// path as a string, a file's bytes, or an array of pixels, whose memory is held while this lives.
class Call {
 public:
  explicit Call(PyObject* arguments) {
    PyObject* capsule = nullptr;
    PyObject* images = nullptr;
    PyObject* listener = nullptr;
    int skip = 0;
    int count = 0;
    unpack(arguments, "OO!pO|i", &capsule, &PyList_Type, &images, &skip, &listener, &count);
    if (PyTuple_Size(arguments) > 4) top = count;
    Load& load = load_in(capsule);
    model = &load.model();
    job.emplace(listener, load.quiet);
    batch.skip_unreadable = skip != 0;
    for (Py_ssize_t i = 0; i < PyList_Size(images); ++i) {
      batch.images.push_back(source_of(PyList_GetItem(images, i)));
    }
  }

  LoadedModel* model = nullptr;
  ImageBatch batch;
  std::optional<int> top;
  std::optional<Job> job;

 private:
  struct Buffer : Py_buffer {
    explicit Buffer(PyObject* owner) : Py_buffer{} {
      if (PyObject_GetBuffer(owner, this, PyBUF_C_CONTIGUOUS) != 0) throw Raised{};
    }
    ~Buffer() { PyBuffer_Release(this); }
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
  };

  ImageSource source_of(PyObject* image) {
    if (PyUnicode_Check(image)) return file_system_text(image);
    const Buffer& buffer = buffers_.emplace_back(image);
    const std::span bytes(static_cast<const uint8_t*>(buffer.buf), buffer.len);
    if (buffer.ndim < 2) return FileBytes{bytes};
    return Pixels{bytes, buffer.shape[0], buffer.shape[1], buffer.ndim > 2 ? buffer.shape[2] : 1};
  }

  std::deque<Buffer> buffers_;
};

Object predict(PyObject* arguments) {
  Call call(arguments);
  std::vector<Prediction> predictions;
  call.job->run([&] { predictions = call.model->predict(call.batch, call.top, *call.job); });
  const auto guess_dict = [](const Guess& guess) {
    return own(Py_BuildValue("{sO sd}", "class", string(guess.name).get(), "probability",
                             static_cast<double>(guess.probability)));
  };
  return list_of(predictions, [&](const Prediction& prediction) {
    return own(Py_BuildValue("{sO sO}", "path", path_string(prediction.path).get(), "top",
                             list_of(prediction.top, guess_dict).get()));
  });
}

template <ImageRows (LoadedModel::*Method)(const ImageBatch&, Observer&)>
Object rows(PyObject* arguments) {
  Call call(arguments);
  ImageRows found;
  call.job->run([&] { found = (call.model->*Method)(call.batch, *call.job); });
  const auto bytes = std::as_bytes(std::span(found.values));
  const Object values = own(PyByteArray_FromStringAndSize(
      reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)));
  return own(Py_BuildValue("OLO", values.get(), static_cast<long long>(found.width),
                           list_of(found.paths, path_string).get()));
}

Object version_string(PyObject* /*arguments*/) { return string(version()); }

template <Object (*Function)(PyObject*)>
constexpr PyMethodDef method(const char* name) {
  const auto call = [](PyObject* /*module*/, PyObject* arguments) -> PyObject* {
    try {
      return Function(arguments).release();
    } catch (...) {
      raise_current();
      return nullptr;
    }
  };
  return {name, call, METH_VARARGS};
}

PyMethodDef methods[] = {method<run>("run"),
                         method<load>("load"),
                         method<predict>("predict"),
                         method<rows<&LoadedModel::probabilities>>("probabilities"),
                         method<rows<&LoadedModel::embed>>("embed"),
                         method<version_string>("version"),
                         {}};

PyModuleDef definition{PyModuleDef_HEAD_INIT, "_rectifier", nullptr, 0, methods};

}  // namespace
}  // namespace rectifier::python

// NOLINTNEXTLINE(readability-identifier-naming): Python looks for this name.
PyMODINIT_FUNC PyInit__rectifier() { return PyModuleDef_Init(&rectifier::python::definition); }
