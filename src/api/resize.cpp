#include "brink/resize.h"

#include "api/model_access.h"
#include "base/errors.h"
#include "brink/request.h"
#include "graph/operators/build.h"
#include "ops/vision/resize.h"

namespace brink {

Tensor resized(const Tensor& planes, int64_t height, int64_t width) {
  if (!planes || planes.type() != ElementType::f32 || planes.rank() < 2 || planes.size() == 0 || height < 1 ||
      width < 1) {
    throw InvalidArgument("{} cannot be resized to {}x{}: expected f32[...,H,W], and no size of 0", planes, width,
                          height);
  }
  Graph graph;
  Builder b(graph);
  const auto along = [&](int64_t axis, int64_t size, ValueId x) {
    const ops::Resize op{.mode = ops::Resize::Mode::linear, .axes = {axis}, .exclude_outside = true, .antialias = true};
    return b.emit(op, {x, {}, {}, ops::integers(b, {size})});
  };
  const ValueId x = graph.add_input("x", {ElementType::f32, planes.shape()});
  const int64_t rows = std::ssize(planes.shape()) - 2;
  // In this order, what lies between the two passes is no larger than the input or the result.
  graph.add_output("y", height < planes.shape()[rows] ? along(rows + 1, width, along(rows, height, x))
                                                      : along(rows, height, along(rows + 1, width, x)));
  Request request =
      ModelAccess::from_graph(std::move(graph), "resize", "ONNX").compile("CPU", {.threads = 1}).create_request();
  request.set_input(0, planes);
  request.infer();
  return request.output(0).clone();
}

}  // namespace brink
