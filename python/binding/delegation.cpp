#include "delegation/piece.h"
#include "module.h"

namespace brink::python {
namespace {

/// A whole model as the one piece of a session, for the drop-in's TIDL providers.
class DelegatedModel {
 public:
  /// `files` has the bytes of each file that the model was read from.
  DelegatedModel(const BoundModel& bound, nb::handle files, nb::handle given_texts, nb::handle given_options)
      : inputs_(bound.model.inputs()) {
    const auto texts = value_of<delegation::OptionTexts>(given_texts);
    const auto wanted = value_of<CompileOptions>(given_options);
    std::string hashes;
    for (const nb::handle file : files) {
      const Tensor bytes = to_tensor(file, "a file of", "the model");
      hashes += to_string(hash_bytes({reinterpret_cast<const char*>(bytes.data()), bytes.size_bytes()}));
    }
    without_gil([&] {
      session_ = std::make_shared<delegation::Session>(texts);
      CompileOptions options = session_->options().for_whole_model();
      options.threads = session_->options().threads.value_or(wanted.threads);
      options.counters = wanted.counters;
      options.seed = wanted.seed;
      piece_ = std::make_unique<delegation::Piece>(session_, bound.model, hash_bytes(hashes), options);
    });
  }

  nb::object run(nb::handle values) {
    std::vector<Tensor> inputs;
    for (const nb::handle value : values) {
      const TensorInfo& info = inputs_.at(inputs.size());
      inputs.push_back(to_tensor(value, "input", info.name, info.type));
    }
    std::vector<Tensor> outputs;
    without_gil([&] { piece_->run(inputs, [&](const std::vector<Tensor>& results) { outputs = results; }); });
    return py(outputs);
  }

  nb::object counters() {
    return py(without_gil([&] { return piece_->counters(); }));
  }
  nb::object take_notices() { return py(session_->take_notices()); }
  nb::object unfinished() const { return py(session_->unfinished()); }

 private:
  std::vector<TensorInfo> inputs_;
  std::shared_ptr<delegation::Session> session_;
  std::unique_ptr<delegation::Piece> piece_;
};

}  // namespace

void bind_delegation(nb::module_& module) {
  nb::class_<DelegatedModel>(module, "DelegatedModel")
      .def(nb::init<const BoundModel&, nb::handle, nb::handle, nb::handle>())
      .def("run", &DelegatedModel::run)
      .def("counters", &DelegatedModel::counters)
      .def("take_notices", &DelegatedModel::take_notices)
      .def("unfinished", &DelegatedModel::unfinished);
}

}  // namespace brink::python
