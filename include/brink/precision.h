#pragma once

#include "brink/model.h"
#include "brink/report.h"
#include "brink/samples.h"

namespace brink {

/// How one tensor is stored, and how well.
struct TensorPrecision {
  /// In the source model. Empty if it has none there.
  std::string name;
  ElementType type = ElementType::f32;
  /// real = scale * (stored - zero_point). Nothing for floats, for a scale per channel, or before calibration.
  std::optional<double> scale = {};
  std::optional<std::int64_t> zero_point = {};
  /// The share of its values, from 0 to 1, that lie outside its range. Nothing unless it has a scale and was measured.
  std::optional<double> clipped = {};
  /// The power of the float model's values over that of the error, which includes all earlier layers'. Infinite if
  /// there is no error; nothing if it was not measured.
  std::optional<double> snr_db = {};
};

/// Source nodes that run as one.
struct LayerPrecision {
  /// The main one.
  std::string name;
  std::string op;
  std::vector<std::string> origins = {};
  std::string device = {};
  /// What the model says that it computes in, and what it does compute in.
  ElementType declared = ElementType::f32;
  ElementType precision = ElementType::f32;
  /// Of a convolution or a matrix product.
  std::optional<ElementType> weights = {};
  TensorPrecision result = {};
  /// The layers that feed it, by position.
  std::vector<std::size_t> inputs = {};
  /// Why it is not like the others, if it is not.
  std::string note = {};
};

/// A step that only changes a tensor's type or scale.
struct Conversion {
  ElementType from = ElementType::f32;
  TensorPrecision result = {};
  std::string device = {};
};

struct PrecisionReport {
  /// As CompiledModel::device() would spell it.
  std::string device;
  /// In the order in which they run. Nodes that are folded away or that no device can run are left out.
  std::vector<LayerPrecision> layers = {};
  std::vector<Conversion> conversions = {};
  std::vector<TensorPrecision> outputs = {};
  /// Whether the precisions are those of kernels that ran. If not, they are the types in the device's plan.
  bool has_run = false;
  /// How many samples the errors were measured on.
  std::size_t samples = 0;
  /// The model came quantised. So "float" is the same model with its activations left unrounded, and a value counts as
  /// clipped if it is stored at an end of its range, unless that is 0 or 6.
  bool is_against_unrounded = false;
  /// As CompiledModel::notices() has them.
  std::vector<std::string> notices = {};

  /// The same as a page.
  Report page(const std::string& title) const;
};

/// What each layer computes in on a device. Errors are measured on `samples`, or else on the options' calibration.
/// With neither, a model that is small enough and has fixed sizes runs once on zeros, to see its kernels.
PrecisionReport precision_report(const Model& model, std::string_view device = "CPU",
                                 const CompileOptions& options = {}, const Samples& samples = {});

}  // namespace brink
