#pragma once

#include "analysis/check/yardstick.h"

// Version 1 of a dump. A tensor or an output of the first step, outside any loop, is the array of its own name. Every
// other array has a name that begins with "brink:":
//   brink:version                  i64, 1
//   brink:title                    u8, the model and the device as text
//   brink:half_weights             bool, whether the model's weights were rounded to f16
//   brink:tensor:STEP,I,...:NAME   a tensor in that step, and in those iterations of the loops around it
//   brink:state:STEP:NAME          a state after that step
//   brink:scales::NAME             f64: the axis, the scales and the zero points of the tensor's integers
//   brink:state_scales::NAME       the same for a state
//   brink:type::NAME               u8, as text: the narrower float type that the tensor was computed in
namespace brink::checking {

struct DumpContents {
  std::string title;
  bool has_half_weights = false;
  std::vector<Trace> steps = {};
};

Dump encode_dump(const DumpContents& contents);
/// Takes TensorFlow's ":0" for the names of `model`, and repeats the tensors that are its outputs as such.
DumpContents decode_dump(const Dump& dump, const Topology& model);
Topology topology_of(const DumpContents& contents, const Topology& model);

class DumpYardstick final : public Yardstick {
 public:
  DumpYardstick(const DumpContents& contents, const Naming& naming) : contents_(&contents), naming_(&naming) {}

  const Trace& trace(size_t step, std::span<const Stored> inputs) override;

 private:
  const DumpContents* contents_;
  const Naming* naming_;
  Trace trace_;
};

}  // namespace brink::checking
