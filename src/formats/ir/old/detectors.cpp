#include "formats/ir/old/layer_reader.h"
#include "ops/movement/reshape.h"

// These lived on in version 10, with other operands and defaults.
namespace brink::formats::ir::old {
namespace {

using namespace ops;

ValueId height_and_width(Builder& b, ValueId x) { return slice(b, shape_of(b, x), 0, 2, 4); }

/// MXNet's sizes and step are in pixels here, and in version 10 shares of the image's height.
ValueId priors(NodeReader& n) {
  Builder& b = n.b;
  Attributes changes;
  if (!n.data.flag("scale_all_sizes", true)) {
    const auto height = static_cast<float>(Shape(input_sizes(n, 1))[2].value());
    for (const std::string_view name : {"min_size", "step"}) {
      std::vector<float> shares = n.data.reals(name);
      for (float& share : shares) share /= height;
      if (!shares.empty()) changes.add({name, shares});
    }
  }
  return unsqueeze(b, read_as(n, "PriorBox", {height_and_width(b, n[0]), height_and_width(b, n[1])}, changes)[0], {0});
}

ValueId clustered_priors(NodeReader& n) {
  Builder& b = n.b;
  const auto side = [&](std::string_view name, int64_t axis) {
    return n.data.integer(name, 0) != 0 ? integers(b, {n.data.integer(name)}) : size_of_axis(b, n[1], axis);
  };
  const ValueId image = joined_lists(b, {side("img_h", 2), side("img_w", 3)});
  return unsqueeze(b, read_as(n, "PriorBoxClustered", {height_and_width(b, n[0]), image})[0], {0});
}

ValueIds detections(NodeReader& n) {
  ValueIds inputs = n.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_priors = i == 2;
    if (input_sizes(n, i).size() == (is_priors ? 3U : 2U)) continue;
    inputs[i] = n.b.emit(Reshape{true}, {n[i], integers(n.b, is_priors ? Ints{0, 0, -1} : Ints{0, -1})});
  }
  return read_as(n, "DetectionOutput", inputs,
                 {{"normalized", n.data.flag("normalized", true)},
                  {"clip_before_nms", n.data.flag("clip_before_nms") || n.data.flag("clip")},
                  {"confidence_threshold", n.data.text("confidence_threshold", "-3.4e38")}});
}

/// The first converters flattened the result whether or not there was a softmax.
ValueId regions(NodeReader& n) {
  const ValueId y = read_as(n, "RegionYolo", {n[0]},
                            {{"axis", n.data.integer("axis", 1)}, {"end_axis", n.data.integer("end_axis", -1)}})[0];
  return output_sizes(n).size() == 2 && n.b.rank(y) > 2 ? n.b.emit(Flatten{1}, {y}) : y;
}

ValueIds unchanged(NodeReader& n) { return read_as(n, n.layer.type, n.inputs); }

}  // namespace

Translations detector_translations() {
  return {{"DetectionOutput", detections}, {"PriorBox", priors},        {"PriorBoxClustered", clustered_priors},
          {"Proposal", unchanged},         {"PSROIPooling", unchanged}, {"RegionYolo", regions},
          {"ReorgYolo", unchanged},        {"ROIPooling", unchanged}};
}

}  // namespace brink::formats::ir::old
