#include <algorithm>
#include <chrono>
#include <cmath>

#include "brink/stream_batch.h"
#include "errors.h"
#include "module.h"

namespace brink::python {

nb::object py(const Counter& row, Here) {
  return record("Counter", row.name, row.op, row.device, row.kernel, row.precision, to_string(row.status), row.time_us,
                row.origins, row.fused_into, row.runs, row.flops, row.bytes, row.result, row.inputs);
}

namespace {

/// How long a wait may go without looking for Ctrl-C.
constexpr double kSignalPeriodSeconds = 0.1;

/// A model's inputs and outputs, as Python's calls name them.
class Signature {
 public:
  explicit Signature(CompiledModel compiled) : compiled_(std::move(compiled)) {
    for (size_t i = 0; i < inputs().size(); ++i) {
      indices_[py(inputs()[i].name)] = i;
      indices_[py(i)] = i;
    }
    for (size_t i = 0; i < inputs().size(); ++i) {
      const std::string& name = inputs()[i].name;
      indices_.attr("setdefault")(py(name.ends_with(":0") ? name.substr(0, name.size() - 2) : name + ":0"), i);
    }
    for (const TensorInfo& output : compiled_.outputs()) output_names_.push_back(py(output.name));
    given_.resize(inputs().size());
  }

  const CompiledModel& compiled() const { return compiled_; }
  const std::vector<TensorInfo>& inputs() const { return compiled_.inputs(); }

  /// Calls use(index, tensor) for each input that a call gives: by position, by keyword or in one mapping.
  template <class Use>
  void for_each_input(nb::handle positional, nb::handle named, const Use& use) {
    std::fill(given_.begin(), given_.end(), false);
    const auto give = [&](size_t index, nb::handle value) {
      const TensorInfo& input = inputs()[index];
      if (given_[index]) throw InvalidArgument("input '{}' is given twice", input.name);
      given_[index] = true;
      use(index, to_tensor(value, "input", input.name, input.type));
    };
    const auto give_all = [&](nb::handle dict) {
      if (PyDict_GET_SIZE(dict.ptr()) == 0) return;
      for (const auto [key, value] : nb::borrow<nb::dict>(dict)) give(index_of(key), value);
    };

    const auto count = static_cast<size_t>(PyTuple_GET_SIZE(positional.ptr()));
    const nb::handle only = count == 1 ? PyTuple_GET_ITEM(positional.ptr(), 0) : Py_None;
    if (PyDict_Check(only.ptr())) {
      give_all(only);
    } else if (PyType_HasFeature(Py_TYPE(only.ptr()), Py_TPFLAGS_MAPPING) != 0) {
      give_all(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(only));
    } else {
      if (count > inputs().size())
        throw InvalidArgument("{} inputs are given, but the model has {}", count, inputs().size());
      for (size_t i = 0; i < count; ++i) give(i, PyTuple_GET_ITEM(positional.ptr(), i));
    }
    give_all(named);
  }

  /// Throws as a new request would, if the last call left out an input.
  void require_every_input(nb::handle positional, nb::handle named) {
    if (std::find(given_.begin(), given_.end(), false) == given_.end()) return;
    Request fresh = compiled_.create_request();
    for_each_input(positional, named, [&](size_t index, const Tensor& tensor) { fresh.set_input(index, tensor); });
    fresh.infer();
  }

  nb::object by_name(const std::vector<Tensor>& outputs) const {
    nb::dict dict;
    for (size_t i = 0; i < outputs.size(); ++i) dict[output_names_[i]] = to_array(outputs[i]);
    return dict;
  }

  static nb::object by_position(const std::vector<Tensor>& outputs) {
    return outputs.size() == 1 ? to_array(outputs[0]) : checked(PyList_AsTuple(py(outputs).ptr()));
  }

 private:
  size_t index_of(nb::handle key) const {
    if (PyObject* index = PyDict_GetItem(indices_.ptr(), key.ptr())) return PyLong_AsSize_t(index);
    // The library words the refusal, with the nearest names.
    if (PyUnicode_Check(key.ptr())) compiled_.create_request().set_input(text_of(key), Tensor());
    throw InvalidArgument("there is no input {}: the model has {}", text_of(nb::repr(key)), inputs().size());
  }

  CompiledModel compiled_;
  nb::dict indices_;
  std::vector<nb::object> output_names_;
  std::vector<bool> given_;
};

/// Turns a second thread's call into an exception, where C++ would have a data race. The GIL guards the flag.
class SoleUse {
 public:
  SoleUse(bool& is_used, std::string_view what) : is_used_(is_used) {
    if (is_used) throw InvalidArgument("the {0} is in use by another call\n  hint: give each thread its own {0}", what);
    is_used = true;
  }
  SoleUse(const SoleUse&) = delete;
  SoleUse& operator=(const SoleUse&) = delete;
  ~SoleUse() { is_used_ = false; }

 private:
  bool& is_used_;
};

nb::object exception_or_none(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return exception_for(error);
  }
  return nb::none();
}

std::optional<std::string> name_or_none(nb::handle given) {
  return given.is_none() ? std::nullopt : std::optional(text_of(given));
}

class BoundRequest {
 public:
  explicit BoundRequest(const CompiledModel& compiled)
      : signature_(compiled),
        request_(without_gil([&] { return std::make_unique<Request>(compiled.create_request()); })) {}
  BoundRequest(BoundRequest&&) = default;

  /// A request waits for its inference and its callback, which may need the GIL. At shutdown they would never get it.
  ~BoundRequest() {
    if (Py_IsInitialized() == 0) std::ignore = request_.release();
    if (request_) without_gil([&] { request_.reset(); });
  }

  nb::object run(nb::handle inputs, nb::handle named, bool needs_all, bool by_name) {
    const SoleUse use(is_used_, "request");
    give(inputs, named);
    if (needs_all) signature_.require_every_input(inputs, named);
    without_gil([&] { request_->infer(); });
    // The next such call brings its own. With state, the caller may go on with the request itself.
    if (needs_all && signature_.compiled().states().empty()) request_->clear_inputs();
    return by_name ? signature_.by_name(request_->outputs()) : Signature::by_position(request_->outputs());
  }

  void set_inputs(nb::handle inputs, nb::handle named) {
    const SoleUse use(is_used_, "request");
    give(inputs, named);
  }

  nb::object outputs() {
    const SoleUse use(is_used_, "request");
    return signature_.by_name(request_->outputs());
  }

  void start(nb::handle inputs, nb::handle named, nb::handle on_done) {
    const SoleUse use(is_used_, "request");
    give(inputs, named);
    if (on_done.is_none()) return request_->start();
    request_->start([callback = keep(on_done)](const std::exception_ptr& error) {
      call_python(Passing::as_it_is, [&] { nb::handle(callback.get())(exception_or_none(error)); });
    });
  }

  bool wait(nb::handle timeout) {
    double left = timeout.is_none() ? INFINITY : value_of<double>(timeout);
    do {
      const std::chrono::duration<double> period(left > 0 ? std::min(left, kSignalPeriodSeconds) : 0);
      const auto slice = std::chrono::duration_cast<std::chrono::nanoseconds>(period);
      if (without_gil([&] { return request_->wait_for(slice); })) return true;
      try {
        check_signals();
      } catch (const nb::python_error&) {
        stop();
        throw;
      }
      left -= kSignalPeriodSeconds;
    } while (left > 0);
    return false;
  }

  void cancel() { request_->cancel(); }

  nb::object get_state(nb::handle given) {
    const std::string name = text_of(given);
    return py(alone([&] { return request_->state(name); }));
  }

  nb::object get_states() {
    nb::dict values;
    const SoleUse use(is_used_, "request");
    for (const TensorInfo& state : signature_.compiled().states()) {
      values[py(state.name)] = py(without_gil([&] { return request_->state(state.name); }));
    }
    return values;
  }

  void set_states(nb::handle given) {
    std::map<std::string, Tensor> values;
    const std::vector<TensorInfo>& states = signature_.compiled().states();
    for (const nb::handle key : given) {
      const std::string name = text_of(key);
      const auto state = std::find_if(states.begin(), states.end(), [&](const auto& one) { return one.name == name; });
      const auto type = state == states.end() ? std::nullopt : std::optional(state->type);
      values[name] = to_tensor(nb::object(given[key]), "state", name, type);
    }
    alone([&] {
      std::map<std::string, Tensor> before;
      try {
        for (const auto& [name, value] : values) {
          if (values.size() > 1) before[name] = request_->state(name);
          request_->set_state(name, value);
        }
      } catch (const Error&) {
        for (const auto& [name, value] : before) request_->set_state(name, value);
        throw;
      }
    });
  }

  void reset_state(nb::handle given) {
    const auto name = name_or_none(given);
    alone([&] { name ? request_->reset_state(*name) : request_->reset_state(); });
  }

  int64_t state_length(nb::handle given) {
    const auto name = name_or_none(given);
    return alone([&] { return name ? request_->state_length(*name) : request_->state_length(); });
  }

  void truncate_state(nb::handle given_length, nb::handle given) {
    const auto length = value_of<int64_t>(given_length);
    const auto name = name_or_none(given);
    alone([&] { name ? request_->truncate_state(*name, length) : request_->truncate_state(length); });
  }

  void copy_state_from(BoundRequest& source) {
    if (&source == this) return;
    const SoleUse use(source.is_used_, "request");
    alone([&] { request_->copy_state_from(*source.request_); });
  }

  void set_seed(nb::handle given) {
    const auto seed = value_of<std::uint64_t>(given);
    alone([&] { request_->set_seed(seed); });
  }

  void release_memory() {
    alone([&] { request_->release_memory(); });
  }

  void save_state(nb::handle given) {
    alone([&, path = path_of(given)] { request_->save_state(path); });
  }

  void load_state(nb::handle given) {
    alone([&, path = path_of(given)] { request_->load_state(path); });
  }

  nb::object counters() {
    return py(alone([&] { return request_->counters(); }));
  }

  void reset_counters() {
    alone([&] { request_->reset_counters(); });
  }

 private:
  /// Ends the inference, and any that its callback starts. A second Ctrl-C gives up on a step that does not end.
  void stop() {
    constexpr std::chrono::milliseconds kPeriod{10};
    try {
      do {
        check_signals();
        request_->cancel();
      } while (!without_gil([&] { return request_->wait_for(kPeriod); }));
    } catch (const Error&) {
      return;  // The signal's exception is the one to raise.
    }
  }

  template <class Action>
  std::invoke_result_t<Action> alone(const Action& action) {
    const SoleUse use(is_used_, "request");
    return without_gil(action);
  }

  void give(nb::handle inputs, nb::handle named) {
    signature_.for_each_input(inputs, named,
                              [&](size_t index, const Tensor& tensor) { request_->set_input(index, tensor); });
  }

  Signature signature_;
  std::unique_ptr<Request> request_;
  bool is_used_ = false;
};

class BoundStream {
 public:
  explicit BoundStream(const BoundCompiledModel& compiled)
      : form_(compiled.form.value()),
        signature_(compiled.model),
        stream_(without_gil([&] { return Stream(form_, compiled.model); })),
        pushed_(compiled.model.inputs().size()) {}

  nb::object push(nb::handle inputs, nb::handle named) {
    const SoleUse use(is_used_, "stream");
    std::fill(pushed_.begin(), pushed_.end(), Tensor());
    signature_.for_each_input(inputs, named, [&](size_t index, Tensor tensor) {
      // The stream goes on reading an input without a time axis.
      pushed_[index] = form_.info().inputs[index].axis ? std::move(tensor) : tensor.clone();
    });
    const std::int64_t frames = frames_pushed();
    const auto start = std::chrono::steady_clock::now();
    const std::vector<Tensor>& results =
        undone_if_interrupted(may_take_long(frames), [&] { return &stream_.push(pushed_); });
    time_so_far_ += std::chrono::steady_clock::now() - start;
    frames_so_far_ += frames;
    return Signature::by_position(results);
  }

  nb::object flush() {
    const SoleUse use(is_used_, "stream");
    return Signature::by_position(undone_if_interrupted(true, [&] { return &stream_.flush(); }));
  }

  void reset() {
    const SoleUse use(is_used_, "stream");
    without_gil([&] { stream_.reset(); });
  }

  nb::object snapshot() {
    const SoleUse use(is_used_, "stream");
    return py(without_gil([&] { return stream_.snapshot(); }));
  }

  void restore(nb::handle snapshot) {
    const SoleUse use(is_used_, "stream");
    const auto parts = value_of<std::map<std::string, Tensor>>(snapshot);
    without_gil([&] { stream_.restore(parts); });
  }

 private:
  /// Of the first streamed input, which the chunk is counted in.
  std::int64_t frames_pushed() const {
    for (size_t i = 0; i < pushed_.size(); ++i) {
      const auto axis = form_.info().inputs[i].axis;
      if (axis) return *axis < pushed_[i].rank() ? pushed_[i].shape()[*axis] : 0;
    }
    return 0;
  }

  /// Going by the pushes so far. Signals get their first look after fifty times this long.
  bool may_take_long(std::int64_t frames) const {
    constexpr std::chrono::milliseconds kLong{2};
    const std::int64_t chunk = form_.info().chunk;
    return frames_so_far_ < chunk || time_so_far_ / frames_so_far_ * (frames + chunk) > kLong;
  }

  /// The snapshot to go back to would slow a short call, so that just runs to its end.
  template <class Action>
  const std::vector<Tensor>& undone_if_interrupted(bool is_long, const Action& action) {
    if (!is_long) {
      const WithoutGil released;
      return *action();
    }
    const auto before = without_gil([&] { return stream_.snapshot(); });
    try {
      return *without_gil(action);
    } catch (const nb::python_error&) {
      without_gil([&] { stream_.restore(before); });
      throw;
    }
  }

  StreamingModel form_;
  Signature signature_;
  Stream stream_;
  std::vector<Tensor> pushed_;
  std::chrono::duration<double> time_so_far_{};
  std::int64_t frames_so_far_ = 0;
  bool is_used_ = false;
};

class BoundBatch {
 public:
  BoundBatch(const BoundModel& model, nb::handle capacity, nb::handle device, nb::handle options)
      : batch_(compiled(model.form.value(), value_of<std::int64_t>(capacity), text_of(device),
                        value_of<CompileOptions>(options))),
        signature_(batch_.compiled()) {}

  nb::object notices() const { return py(batch_.compiled().notices()); }
  std::int64_t size() {
    const SoleUse use(is_used_, "batch");
    return batch_.size();
  }

  std::int64_t join() {
    return static_cast<std::int64_t>(alone([&] { return batch_.join(); }));
  }

  void push(std::int64_t caller, nb::handle inputs, nb::handle named) {
    const SoleUse use(is_used_, "batch");
    std::vector<Tensor> pushed(signature_.inputs().size());
    signature_.for_each_input(inputs, named, [&](size_t index, Tensor tensor) { pushed[index] = std::move(tensor); });
    without_gil([&] { batch_.push(StreamBatch::Caller{caller}, pushed); });
  }

  template <auto kAction>
  nb::object results(std::int64_t caller) {
    return Signature::by_position(alone([&] { return (batch_.*kAction)(StreamBatch::Caller{caller}); }));
  }

  template <auto kAction>
  void change(std::int64_t caller) {
    alone([&] { (batch_.*kAction)(StreamBatch::Caller{caller}); });
  }

 private:
  static StreamBatch compiled(const StreamingModel& form, std::int64_t capacity, const std::string& device,
                              const CompileOptions& options) {
    return without_gil([&] { return StreamBatch(form, capacity, device, options); });
  }

  template <class Action>
  std::invoke_result_t<Action> alone(const Action& action) {
    const SoleUse use(is_used_, "batch");
    return without_gil(action);
  }

  StreamBatch batch_;
  Signature signature_;
  bool is_used_ = false;
};

template <auto kGetter>
nb::object get_compiled(const BoundCompiledModel& self) {
  return py((self.model.*kGetter)());
}

}  // namespace

void bind_running(nb::module_& module) {
  nb::class_<BoundCompiledModel>(module, "CompiledModel")
      .def("device", get_compiled<&CompiledModel::device>)
      .def("notices", get_compiled<&CompiledModel::notices>)
      .def("inputs", get_compiled<&CompiledModel::inputs>)
      .def("outputs", get_compiled<&CompiledModel::outputs>)
      .def("states", get_compiled<&CompiledModel::states>)
      .def("stream_info", [](const BoundCompiledModel& self) { return py(self.form.value().info()); })
      .def("create_request", [](const BoundCompiledModel& self) { return BoundRequest(self.model); })
      .def("create_stream", [](const BoundCompiledModel& self) { return BoundStream(self); });

  nb::class_<BoundRequest>(module, "Request")
      .def("run", &BoundRequest::run)
      .def("set_inputs", &BoundRequest::set_inputs)
      .def("outputs", &BoundRequest::outputs)
      .def("start", &BoundRequest::start, nb::arg(), nb::arg(), kMayBeNone)
      .def("wait", &BoundRequest::wait, kMayBeNone)
      .def("cancel", &BoundRequest::cancel)
      .def("get_state", &BoundRequest::get_state)
      .def("get_states", &BoundRequest::get_states)
      .def("set_states", &BoundRequest::set_states)
      .def("reset_state", &BoundRequest::reset_state, kMayBeNone)
      .def("state_length", &BoundRequest::state_length, kMayBeNone)
      .def("truncate_state", &BoundRequest::truncate_state, nb::arg(), kMayBeNone)
      .def("copy_state_from", &BoundRequest::copy_state_from)
      .def("set_seed", &BoundRequest::set_seed)
      .def("release_memory", &BoundRequest::release_memory)
      .def("save_state", &BoundRequest::save_state)
      .def("load_state", &BoundRequest::load_state)
      .def("counters", &BoundRequest::counters)
      .def("reset_counters", &BoundRequest::reset_counters);

  nb::class_<BoundStream>(module, "Stream")
      .def("push", &BoundStream::push)
      .def("flush", &BoundStream::flush)
      .def("reset", &BoundStream::reset)
      .def("snapshot", &BoundStream::snapshot)
      .def("restore", &BoundStream::restore);

  nb::class_<BoundBatch>(module, "StreamBatch")
      .def(nb::init<const BoundModel&, nb::handle, nb::handle, nb::handle>())
      .def("notices", &BoundBatch::notices)
      .def("size", &BoundBatch::size)
      .def("join", &BoundBatch::join)
      .def("leave", &BoundBatch::change<&StreamBatch::leave>)
      .def("push", &BoundBatch::push)
      .def("pull", &BoundBatch::results<&StreamBatch::pull>)
      .def("flush", &BoundBatch::results<&StreamBatch::flush>)
      .def("reset", &BoundBatch::change<&StreamBatch::reset>);
}

}  // namespace brink::python
