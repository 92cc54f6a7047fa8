#include "formats/tflite/read/cutter.h"

#include <algorithm>

#include "base/text.h"

namespace brink::formats::tflite {
namespace {

/// An operator's options can be copied only by one who has the whole schema. LiteRT comes with it, so the framework's
/// process cuts the piece out of the file, and is told just which parts.
class OperatorCutter final : public Cutter {
 public:
  explicit OperatorCutter(const CutterSource& source) : source_(source) {}

  const Framework& framework() const override { return kLiteRt; }

  Role role(size_t node) const override {
    const auto found = source_.operators.find(node);
    const auto is_state = [](const TensorDef* tensor) {
      return tensor != nullptr && (tensor->is_variable || tensor->stored_type == StoredType::resource);
    };
    const bool is_fixed = found == source_.operators.end() || std::ranges::any_of(found->second->inputs, is_state) ||
                          std::ranges::any_of(found->second->outputs, is_state);
    return is_fixed ? Role::fixed : Role::movable;
  }

  /// An input is a constant where the subgraph's caller gives it one.
  bool can_copy(const std::string& constant) const override {
    const std::vector<const TensorDef*>& inputs = source_.subgraph.inputs;
    return std::ranges::find(inputs, source_.tensors.at(constant)) == inputs.end();
  }

  Excerpt excerpt(const Cut& cut) override {
    std::string lines = format("{}\n", source_.subgraph_index);
    for (const size_t node : cut.nodes) {
      lines += format("{} ", source_.operators.at(node) - source_.subgraph.operators.data());
    }
    for (const std::vector<std::string>* names : {&cut.inputs, &cut.outputs}) {
      lines += '\n';
      for (const std::string& name : *names) {
        lines += format("{} ", source_.tensors.at(name) - source_.subgraph.tensors.data());
      }
    }
    return {lines, source_.file};
  }

 private:
  CutterSource source_;
};

}  // namespace

std::unique_ptr<Cutter> make_cutter(const CutterSource& source) { return std::make_unique<OperatorCutter>(source); }

}  // namespace brink::formats::tflite
