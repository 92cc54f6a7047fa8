#pragma once

#include <limits>

#include "brink/model.h"
#include "brink/report.h"
#include "brink/samples.h"

// Compares every layer of a model with a reference, and names the first that is at fault.
namespace brink {

/// A tensor or node of one model, and the name that it has in the model that both sides were converted from.
using NameMapping = std::vector<std::pair<std::string, std::string>>;
/// Reads the Model Optimizer's .mapping file.
NameMapping read_mapping(const std::string& path);

/// A model on a device.
struct CheckSide {
  Model model;
  std::string device = "CPU";
  CompileOptions options = {};
  NameMapping mapping = {};
};

/// The tensors of a run, to be kept as an .npz file. Arrays from any other runtime, under the names of the model's
/// tensors and inputs, are a dump too.
using Dump = std::map<std::string, Tensor>;

struct CheckOptions {
  /// If not empty, only these tensors or nodes are listed, beside those at fault. They may lie inside a fused step.
  std::vector<std::string> layers = {};
  /// Lists the layers inside every fused step, and not only inside those at fault.
  bool inside_every_step = false;
  /// Limits on a layer's own max_rel and snr_db. Either one replaces those that follow from the layer's precision.
  std::optional<double> tolerance = {};
  std::optional<double> min_snr_db = {};
  /// How many inferences to time on the tested device, for CheckedLayer::time_us.
  int timed_inferences = 0;
};

/// How far a tensor is from the reference's, as real numbers, over all samples and loop iterations. The error is
/// infinite if the shapes differ, or where only one side has a NaN or an infinity.
struct Deviation {
  double max_abs = 0;
  /// max_abs over the reference's largest magnitude.
  double max_rel = 0;
  /// The reference's power over the error's, in decibels.
  double snr_db = std::numeric_limits<double>::infinity();
};

/// What one side's tensor holds.
struct ValueCensus {
  /// Of the finite elements.
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  std::int64_t zeros = 0;
  std::int64_t nans = 0;
  std::int64_t infinities = 0;
};

struct CheckedLayer {
  enum class Fault : std::uint8_t {
    none,
    error,       ///< Its own error is over the limit.
    overflow,    ///< It has infinities where the reference is beyond the range of its type.
    saturation,  ///< Most of its error comes from values that are cut off at the end of its range.
    not_finite,  ///< It has other NaNs or infinities than the reference.
    shape,
    fusion,  ///< It is wrong as one fused step, though each of its layers is right alone.
    drift,   ///< No layer is over its limit, but an output is far off, and the error grows most here.
  };

  /// The source tensor, or the state.
  std::string name;
  /// The source node that computes it, and its operator. A state has the operator "State".
  std::string node;
  std::string op;
  /// The source nodes between the layers that feed it and itself.
  std::vector<std::string> covers = {};
  /// The listed layers that feed it, by position.
  std::vector<std::size_t> inputs = {};
  /// If it is no tensor of the plan that runs, the result of the fused step that it was taken out of.
  std::string inside = {};
  std::string device = {};
  std::string kernel = {};
  /// The narrowest type that the tested device computes or stores it in.
  ElementType precision = ElementType::f32;
  std::optional<double> time_us = {};

  /// In an undisturbed run.
  Deviation accumulated = {};
  /// When it and the reference's layer are both fed the reference's inputs, as the tested device stores them.
  Deviation own = {};
  ValueCensus values = {};
  ValueCensus reference_values = {};
  std::int64_t elements = 0;
  /// The elements that lie at the end of a narrow type's range, or beyond it.
  std::int64_t saturated = 0;

  Fault fault = Fault::none;
  /// The fault in words, with the figures.
  std::string reason = {};
};

std::string to_string(CheckedLayer::Fault fault);

struct CheckResult {
  /// As "model.onnx on CPU".
  std::string tested;
  std::string reference;
  /// In the order of the source model.
  std::vector<CheckedLayer> layers = {};
  /// What the devices have to say, and what limits the verdict, a line each.
  std::vector<std::string> notices = {};
  std::vector<std::string> warnings = {};

  /// Null if no layer is at fault.
  const CheckedLayer* first_bad() const;
  bool ok() const { return first_bad() == nullptr; }
  /// The verdict in a sentence.
  std::string summary() const;
  Report report() const;
};

/// The samples fit the tested model, and are converted to the layout and the quantisation of the reference's inputs.
/// Tensors are paired by name. All of one sample's tensors are held in memory.
CheckResult check(const CheckSide& tested, const CheckSide& reference, const Samples& samples,
                  const CheckOptions& options = {});
/// Runs on the dump's inputs. Samples are needed only if it has none.
CheckResult check(const CheckSide& tested, const Dump& reference, const Samples& samples = {},
                  const CheckOptions& options = {});

struct RecordedDump {
  Dump dump;
  /// What the devices have to say.
  std::vector<std::string> notices;
};

/// The inputs, outputs, states and every tensor that survives fusion. Of the options, only `layers` and
/// `inside_every_step` apply; a step that they look inside then runs unfused.
RecordedDump record_dump(const CheckSide& side, const Samples& samples, const CheckOptions& options = {});

}  // namespace brink
