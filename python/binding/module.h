#pragma once

#include "base/files/mapped_file.h"
#include "brink/counters.h"
#include "brink/stream.h"
#include "values.h"

// What the parts of the module brink._core share. python/brink/_core.pyi lists what it has.
namespace brink::python {

/// nanobind refuses None for an argument without this.
inline const auto kMayBeNone = nb::arg().none();

struct BoundModel {
  Model model;
  /// If `model` is a streaming form.
  std::optional<StreamingModel> form = {};
};

struct BoundCompiledModel {
  CompiledModel model;
  std::optional<StreamingModel> form = {};
};

nb::object py(const Counter& counter, Here = {});
nb::object py(const StreamInfo& info, Here = {});
void assign(CompileOptions& target, nb::handle options, Here = {});
/// From a function under brink.operator, as _operators.describe() gives it.
void assign(CustomOperator& target, nb::handle description, Here = {});

/// From a _samples.Reader, or None.
void assign(Samples& target, nb::handle reader, Here = {});

/// A read-only array that keeps them alive.
nb::object bytes_of(const MappedFile& file);

void bind_model(nb::module_& module);
void bind_running(nb::module_& module);
void bind_analysis(nb::module_& module);
void bind_delegation(nb::module_& module);

}  // namespace brink::python
