#pragma once

#include "ie_blob.h"

// What a program says of a network's ports. It takes effect when the network is loaded.
namespace InferenceEngine {

class Data {
 public:
  Data(const std::string& name, const TensorDesc& desc) : name_(name), desc_(desc) {}

  const std::string& getName() const { return name_; }
  const TensorDesc& getTensorDesc() const { return desc_; }
  /// A size that is open is 0.
  const SizeVector& getDims() const { return desc_.getDims(); }
  const Precision& getPrecision() const { return desc_.getPrecision(); }
  void setPrecision(const Precision& precision) { desc_.setPrecision(precision); }
  Layout getLayout() const { return desc_.getLayout(); }
  void setLayout(Layout layout) { desc_.setLayout(layout); }

 private:
  std::string name_;
  TensorDesc desc_;
};

using DataPtr = std::shared_ptr<Data>;
using CDataPtr = std::shared_ptr<const Data>;
using OutputsDataMap = std::map<std::string, DataPtr>;
using ConstOutputsDataMap = std::map<std::string, CDataPtr>;

enum ResizeAlgorithm { NO_RESIZE, RESIZE_BILINEAR };
/// The network is taken to want BGR.
enum ColorFormat : std::uint32_t { RAW, RGB, BGR };
enum MeanVariant { MEAN_VALUE = 1, NONE };

/// The network sees (x - meanValue) / stdScale.
struct PreProcessChannel {
  using Ptr = std::shared_ptr<PreProcessChannel>;

  float stdScale = 1;
  float meanValue = 0;
};

class PreProcessInfo {
 public:
  /// With one, the input takes a blob of any height and width.
  void setResizeAlgorithm(ResizeAlgorithm algorithm) { algorithm_ = algorithm; }
  ResizeAlgorithm getResizeAlgorithm() const { return algorithm_; }
  void setColorFormat(ColorFormat format) { colors_ = format; }
  ColorFormat getColorFormat() const { return colors_; }

  void setVariant(MeanVariant variant) { variant_ = variant; }
  MeanVariant getMeanVariant() const { return variant_; }
  void init(std::size_t channels) {
    channels_.resize(channels);
    for (PreProcessChannel::Ptr& channel : channels_) channel = std::make_shared<PreProcessChannel>();
  }
  std::size_t getNumberOfChannels() const { return channels_.size(); }
  const PreProcessChannel::Ptr& operator[](std::size_t channel) const {
    if (channel >= channels_.size()) ov::detail::fail("there is no channel ", channel, "\n  hint: call init() first");
    return channels_[channel];
  }

 private:
  ResizeAlgorithm algorithm_ = NO_RESIZE;
  ColorFormat colors_ = RAW;
  MeanVariant variant_ = NONE;
  std::vector<PreProcessChannel::Ptr> channels_;
};

class InputInfo {
 public:
  using Ptr = std::shared_ptr<InputInfo>;
  using CPtr = std::shared_ptr<const InputInfo>;

  explicit InputInfo(DataPtr data) : data_(std::move(data)) {}

  DataPtr getInputData() const { return data_; }
  const std::string& name() const { return data_->getName(); }
  const TensorDesc& getTensorDesc() const { return data_->getTensorDesc(); }
  /// The sizes in reverse, as they were listed until 2019.
  SizeVector getDims() const { return {data_->getDims().rbegin(), data_->getDims().rend()}; }
  Precision getPrecision() const { return data_->getPrecision(); }
  void setPrecision(Precision precision) { data_->setPrecision(precision); }
  Precision getInputPrecision() const { return getPrecision(); }
  void setInputPrecision(Precision precision) { setPrecision(precision); }
  Layout getLayout() const { return data_->getLayout(); }
  void setLayout(Layout layout) { data_->setLayout(layout); }
  PreProcessInfo& getPreProcess() { return preprocessing_; }
  const PreProcessInfo& getPreProcess() const { return preprocessing_; }

 private:
  DataPtr data_;
  PreProcessInfo preprocessing_;
};

using InputsDataMap = std::map<std::string, InputInfo::Ptr>;
using ConstInputsDataMap = std::map<std::string, InputInfo::CPtr>;

}  // namespace InferenceEngine
