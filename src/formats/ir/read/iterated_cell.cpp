#include "formats/ir/read/iterated_cell.h"

#include <algorithm>

#include "formats/ir/old/layer_reader.h"
#include "formats/ir/old/upgrade.h"
#include "formats/ir/read/translator.h"

namespace brink::formats::ir {
namespace {

using namespace ops;

class IteratedCell {
 public:
  IteratedCell(NodeReader& n, size_t cell)
      : s_(n),
        body_(n.layer.bodies[0]),
        position_(cell),
        cell_(body_.layers[cell]),
        states_(cell_.is("LSTMCell") ? 2 : 1) {}

  bool matches() const {
    if (cell_.inputs.size() != states_ + (has_blobs() ? 1 : 4) || cell_.data.flag("input_forget")) return false;
    if (cell_.data.word("weights_format", "fico") != "fico") return false;
    for (size_t i = 0; i < states_; ++i) {
      if (!is_carried(i)) return false;
    }
    for (size_t i = 1 + states_; i < cell_.inputs.size(); ++i) {
      if (constant_behind(cell_.inputs[i]) == nullptr) return false;
    }
    const auto fits = [&](const PortLink& link) { return is_output_of_cell(link); };
    return steps_through_frames() && std::all_of(body_.outputs.begin(), body_.outputs.end(), fits);
  }

  ValueIds read() const {
    Builder& b = s_.b;
    const PortLink::Parts& parts = *frames()->parts;
    const Ints batch_first = parts.axis == 0 ? Ints{1, 0, 2} : Ints{0, 1, 2};
    Layer layer{cell_.name, lower_case(cell_.type.substr(0, cell_.type.size() - 4)) + "sequence", cell_.version,
                cell_.data};
    layer.data.add({"direction", parts.stride < 0 ? "reverse" : "forward"});

    const ValueId x = transpose(b, s_[frames()->port], batch_first);
    NodeReader sequence{s_.network, b, layer, layer.data, s_.opset, {x}};
    for (size_t i = 0; i < states_; ++i)
      sequence.inputs.push_back(unsqueeze(b, s_[link_to(cell_.inputs[1 + i])->port], {1}));
    sequence.inputs.push_back(fill(b, size_of_axis(b, x, 1), size_of_axis(b, x, 0)));
    for (const ValueId part : weights()) sequence.inputs.push_back(unsqueeze(b, cast(b, part, b.element(x)), {0}));
    const ValueIds results = NetworkTranslator::read_layer(sequence);

    ValueIds outputs;
    for (const PortLink& link : body_.outputs) {
      outputs.push_back(link.parts ? transpose(b, squeeze(b, results[0], {1}), batch_first)
                                   : squeeze(b, results[1 + given_by(link.body_layer)->port], {1}));
    }
    return outputs;
  }

 private:
  const Layer& layer_at(Wire wire) const { return body_.layers[wire.layer]; }

  /// Before version 10 a cell holds its own weights.
  bool has_blobs() const { return cell_.version == old::kLayerVersion; }

  /// The features of one step.
  Dim input_size() const {
    if (!has_blobs()) return constant_behind(cell_.inputs[1 + states_])->data.shape("shape")[1];
    const Shape& step = layer_at(cell_.inputs[0]).outputs[cell_.inputs[0].port].shape;
    return step.is_ranked() && step.rank() == 2 ? step[1] : Dim::unknown();
  }

  ValueIds weights() const {
    if (has_blobs()) return old::cell_weights(s_.b, s_.network.weights(), cell_, input_size().value());
    ValueIds parts;
    for (size_t i = 1 + states_; i < cell_.inputs.size(); ++i)
      parts.push_back(s_.b.constant(s_.network.weights().read(*constant_behind(cell_.inputs[i]))));
    return parts;
  }

  Wire before_reshaping(Wire wire) const {
    const Layer& layer = layer_at(wire);
    const bool reshapes = layer.is("Reshape") || layer.is("Squeeze") || layer.is("Unsqueeze");
    return reshapes && !layer.inputs.empty() ? layer.inputs[0] : wire;
  }

  const Layer* constant_behind(Wire wire) const {
    if (layer_at(wire).is("Convert") && !layer_at(wire).inputs.empty()) wire = layer_at(wire).inputs[0];
    return layer_at(wire).is("Const") ? &layer_at(wire) : nullptr;
  }

  std::optional<Wire> given_by(size_t result) const {
    const Wires& inputs = body_.layers[result].inputs;
    return inputs.size() == 1 ? std::optional(inputs[0]) : std::nullopt;
  }

  const PortLink* link_to(Wire parameter) const {
    const auto link = std::find_if(body_.inputs.begin(), body_.inputs.end(),
                                   [&](const PortLink& l) { return l.body_layer == parameter.layer; });
    return link == body_.inputs.end() ? nullptr : &*link;
  }

  const PortLink* frames() const { return link_to(before_reshaping(cell_.inputs[0])); }

  bool is_carried(size_t state) const {
    const Wire parameter = cell_.inputs[1 + state];
    return link_to(parameter) != nullptr &&
           std::any_of(body_.back_edges.begin(), body_.back_edges.end(), [&](const auto& edge) {
             return edge.parameter == parameter.layer && given_by(edge.result) == Wire{position_, state};
           });
  }

  /// Whether the parts are single steps along the whole of axis 0 or 1.
  static bool is_frame_by_frame(const PortLink::Parts& parts) {
    const bool whole = parts.stride == 1 ? parts.start == 0 && parts.end == -1
                                         : parts.stride == -1 && parts.start == -1 && parts.end == 0;
    return whole && parts.size == 1 && (parts.axis == 0 || parts.axis == 1);
  }

  bool steps_through_frames() const {
    if (frames() == nullptr || !frames()->parts || !is_frame_by_frame(*frames()->parts)) return false;
    const Shape& x = s_.b.shape(s_[frames()->port]);
    return x.is_ranked() && x.rank() == 3 && x[2] == input_size();
  }

  bool is_output_of_cell(const PortLink& link) const {
    const auto wire = given_by(link.body_layer);
    if (!wire || !link.parts) return wire && wire->layer == position_ && wire->port < states_;
    const PortLink::Parts& steps = *frames()->parts;
    const Shape& frame = layer_at(*wire).outputs[wire->port].shape;
    return is_frame_by_frame(*link.parts) && link.parts->axis == steps.axis && link.parts->stride == steps.stride &&
           before_reshaping(*wire) == Wire{position_, 0} && frame.is_ranked() && frame.rank() == 3 &&
           frame[steps.axis] == 1 && frame[2] == cell_.data.integer("hidden_size");
  }

  NodeReader& s_;
  const Subnetwork& body_;
  size_t position_;
  const Layer& cell_;
  size_t states_;
};

}  // namespace

ValueIds read_iterated_cell(NodeReader& n) {
  const Layers& layers = n.layer.bodies[0].layers;
  const auto cell = std::find_if(layers.begin(), layers.end(), [](const Layer& layer) {
    return layer.is("LSTMCell") || layer.is("GRUCell") || layer.is("RNNCell");
  });
  if (cell == layers.end()) return {};
  const IteratedCell pattern(n, cell - layers.begin());
  return pattern.matches() ? pattern.read() : ValueIds{};
}

}  // namespace brink::formats::ir
