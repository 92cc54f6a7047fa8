#pragma once

#include <optional>
#include <variant>

#include "openvino/core/model.hpp"
#include "openvino/runtime/tensor.hpp"

namespace ov {
namespace preprocess {

enum class ColorFormat { RGB, BGR };
enum class ResizeAlgorithm {
  RESIZE_LINEAR,
  RESIZE_CUBIC,
  RESIZE_NEAREST,
  RESIZE_BILINEAR_PILLOW,
  RESIZE_BICUBIC_PILLOW
};

}  // namespace preprocess

namespace detail {

/// What a PrePostProcessor is told of one port.
struct PortSteps {
  struct Mean {
    std::vector<float> values;
  };
  struct Scale {
    std::vector<float> values;
  };
  struct ReverseChannels {};
  struct Resize {
    preprocess::ResizeAlgorithm algorithm;
    /// The height and the width. Nothing for the model's.
    std::optional<PartialShape> size;
  };
  struct Crop {
    std::vector<int> begin;
    std::vector<int> end;
  };
  /// A type, a layout or a colour format is one to convert to. The type `dynamic` is the one that the steps lead to.
  using Step = std::variant<element::Type, Layout, preprocess::ColorFormat, Mean, Scale, ReverseChannels, Resize, Crop>;

  // The caller's tensor, as far as it is described.
  element::Type type;
  Layout layout;
  std::optional<preprocess::ColorFormat> colors;
  std::optional<PartialShape> shape;
  /// The height and the width.
  std::optional<PartialShape> picture;

  Layout model_layout;
  std::vector<Step> steps;
};

/// A face of a port's steps, whose calls can be chained.
template <class Self>
class StepsFace {
 public:
  explicit StepsFace(PortSteps& port) : port_(&port) {}

 protected:
  template <class Field, class Value>
  Self& set(Field PortSteps::* field, const Value& value) {
    port_->*field = value;
    return static_cast<Self&>(*this);
  }
  Self& then(PortSteps::Step step) {
    port_->steps.push_back(std::move(step));
    return static_cast<Self&>(*this);
  }

 private:
  PortSteps* port_;
};

}  // namespace detail

namespace preprocess {

class InputTensorInfo : public detail::StepsFace<InputTensorInfo> {
  using Port = detail::PortSteps;

 public:
  using StepsFace::StepsFace;
  InputTensorInfo& set_element_type(const element::Type& type) { return set(&Port::type, type); }
  InputTensorInfo& set_layout(const Layout& layout) { return set(&Port::layout, layout); }
  InputTensorInfo& set_color_format(ColorFormat format) { return set(&Port::colors, format); }
  InputTensorInfo& set_shape(const PartialShape& shape) { return set(&Port::shape, shape); }
  InputTensorInfo& set_spatial_static_shape(std::size_t height, std::size_t width) {
    return set(&Port::picture, PartialShape(Shape{height, width}));
  }
  InputTensorInfo& set_spatial_dynamic_shape() { return set(&Port::picture, PartialShape::dynamic(2)); }
  InputTensorInfo& set_from(const Tensor& tensor) {
    return set_shape(tensor.get_shape()).set_element_type(tensor.get_element_type());
  }
};

class OutputTensorInfo : public detail::StepsFace<OutputTensorInfo> {
 public:
  using StepsFace::StepsFace;
  OutputTensorInfo& set_element_type(const element::Type& type) { return set(&detail::PortSteps::type, type); }
  OutputTensorInfo& set_layout(const Layout& layout) { return set(&detail::PortSteps::layout, layout); }
};

class InputModelInfo : public detail::StepsFace<InputModelInfo> {
 public:
  using StepsFace::StepsFace;
  InputModelInfo& set_layout(const Layout& layout) { return set(&detail::PortSteps::model_layout, layout); }
};

using OutputModelInfo = InputModelInfo;

class PreProcessSteps : public detail::StepsFace<PreProcessSteps> {
  using Port = detail::PortSteps;

 public:
  using StepsFace::StepsFace;
  PreProcessSteps& convert_element_type(const element::Type& type = {}) { return then(type); }
  PreProcessSteps& convert_layout(const Layout& layout = {}) { return then(layout); }
  PreProcessSteps& convert_color(ColorFormat format) { return then(format); }
  PreProcessSteps& reverse_channels() { return then(Port::ReverseChannels{}); }
  PreProcessSteps& mean(float value) { return then(Port::Mean{{value}}); }
  PreProcessSteps& mean(const std::vector<float>& values) { return then(Port::Mean{values}); }
  PreProcessSteps& scale(float value) { return then(Port::Scale{{value}}); }
  PreProcessSteps& scale(const std::vector<float>& values) { return then(Port::Scale{values}); }
  PreProcessSteps& resize(ResizeAlgorithm algorithm) { return then(Port::Resize{algorithm, std::nullopt}); }
  PreProcessSteps& resize(ResizeAlgorithm algorithm, std::size_t height, std::size_t width) {
    return then(Port::Resize{algorithm, PartialShape(Shape{height, width})});
  }
  PreProcessSteps& crop(const std::vector<int>& begin, const std::vector<int>& end) {
    return then(Port::Crop{begin, end});
  }
};

class PostProcessSteps : public detail::StepsFace<PostProcessSteps> {
 public:
  using StepsFace::StepsFace;
  PostProcessSteps& convert_element_type(const element::Type& type = {}) { return then(type); }
  PostProcessSteps& convert_layout(const Layout& layout = {}) { return then(layout); }
};

class InputInfo {
 public:
  InputTensorInfo& tensor() { return tensor_; }
  PreProcessSteps& preprocess() { return steps_; }
  InputModelInfo& model() { return model_; }

 private:
  friend class PrePostProcessor;

  std::unique_ptr<detail::PortSteps> port_ = std::make_unique<detail::PortSteps>();
  InputTensorInfo tensor_{*port_};
  PreProcessSteps steps_{*port_};
  InputModelInfo model_{*port_};
};

class OutputInfo {
 public:
  OutputTensorInfo& tensor() { return tensor_; }
  PostProcessSteps& postprocess() { return steps_; }
  OutputModelInfo& model() { return model_; }

 private:
  friend class PrePostProcessor;

  std::unique_ptr<detail::PortSteps> port_ = std::make_unique<detail::PortSteps>();
  OutputTensorInfo tensor_{*port_};
  PostProcessSteps steps_{*port_};
  OutputModelInfo model_{*port_};
};

/// Its steps become nodes of the model, in the order in which they are given.
class PrePostProcessor {
 public:
  explicit PrePostProcessor(const std::shared_ptr<Model>& model);

  InputInfo& input() { return inputs_[model_->input().get_node()->get_name()]; }
  InputInfo& input(std::size_t index) { return inputs_[model_->input(index).get_node()->get_name()]; }
  InputInfo& input(const std::string& name) { return inputs_[model_->input(name).get_node()->get_name()]; }
  OutputInfo& output() { return outputs_[model_->output().get_node()->get_name()]; }
  OutputInfo& output(std::size_t index) { return outputs_[model_->output(index).get_node()->get_name()]; }
  OutputInfo& output(const std::string& name) { return outputs_[model_->output(name).get_node()->get_name()]; }

  /// Changes the model in place, and returns it.
  std::shared_ptr<Model> build();

 private:
  std::shared_ptr<Model> model_;
  std::map<std::string, InputInfo> inputs_;
  std::map<std::string, OutputInfo> outputs_;
};

}  // namespace preprocess
}  // namespace ov
