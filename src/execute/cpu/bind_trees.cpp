// Decision trees. The threads share the rows out, so each sum keeps the order of the trees.
#include "execute/cpu/bind.h"
#include "ops/layers/tree_ensemble.h"

namespace brink::cpu {
namespace {

template <class T>
void emit_trees(CpuBinder& binder, const Node& node, const ops::TreeEnsemble& op) {
  constexpr int64_t kCyclesPerTest = 4;
  const View x = binder.dense_view(node.inputs[0]);
  const Address to = binder.dense_output(node.outputs[0]).address;
  const Range rows{0, x.shape[0]};
  const int64_t parts = std::min(rows.size(), binder.tasks_for(rows.size() * op.most_tests() * kCyclesPerTest));
  binder.emit("trees_scalar", {x.address, to},
              [=, &op, from = x.address, columns = x.shape[1], targets = op.forest().targets](const Frame& frame) {
                frame.pool.run(parts, [&](int64_t part, int) {
                  const Range some = rows.part(part, parts);
                  op.run(frame.at<T>(from) + some.begin * columns, some.size(), columns,
                         frame.at<T>(to) + some.begin * targets);
                });
              });
}

}  // namespace

bool bind_trees(CpuBinder& binder, const Step& step) {
  const Node& node = step.node();
  const auto* op = node.op.as<ops::TreeEnsemble>();
  if (op == nullptr) return false;
  (binder.element(node.inputs[0]) == ElementType::f32 ? emit_trees<float> : emit_trees<double>)(binder, node, *op);
  return true;
}

}  // namespace brink::cpu
