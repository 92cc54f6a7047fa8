#include "errors.h"
#include "module.h"

namespace brink::python {

nb::object py(const AttributeValue& value, Here) {
  // The function may keep or change what it is given.
  if (const auto* tensor = std::get_if<Tensor>(&value)) return to_array(tensor->clone());
  return std::visit([](const auto& held) { return py(held); }, value);
}

nb::object py(const TensorSpec& spec, Here) {
  const nb::object shape = spec.shape ? checked(PyList_AsTuple(py(*spec.shape).ptr())) : nb::none();
  return tuple_of(dtype_of(spec.type), shape, spec.value.clone());
}

void assign(TensorSpec& target, nb::handle spec, Here) { Fields{spec}("dtype", target.type)("shape", target.shape); }

void assign(CustomOperator& target, nb::handle description, Here) {
  const Fields fields(description);
  fields("type", target.type)("domain", target.domain);
  target.compute = [compute = keep(fields["compute"])](const CustomNode& node, std::span<const Tensor> inputs) {
    // An input's memory is reused, and even a traceback would keep a view of it.
    std::vector<Tensor> copies;
    for (const Tensor& input : inputs) copies.push_back(input.clone());
    return call_python(Passing::as_cause, [&] {
      std::vector<Tensor> results;
      const nb::object values = nb::handle(compute.get())(py(copies), py(node.attributes));
      for (const nb::handle value : values) results.push_back(to_tensor(value, "a result of", node.type));
      return results;
    });
  };
  if (fields["infer"].is_none()) return;
  target.infer = [infer = keep(fields["infer"])](const CustomNode& node, const CustomOperator::Specs& inputs,
                                                 const CustomOperator::Specs&) {
    return call_python(Passing::as_cause, [&] {
      return value_of<std::vector<TensorSpec>>(nb::handle(infer.get())(py(inputs), py(node.attributes)));
    });
  };
}

}  // namespace brink::python
