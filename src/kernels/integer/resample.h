#pragma once

#include "kernels/integer/levels.h"
#include "kernels/resample.h"

// Pooling and resizing of channels-last images of 8 or 16 bits.
namespace brink::kernels {

struct IntegerImages {
  Rows<const std::byte> input;
  Levels levels;
  Rows<std::byte> output;
  Rounding rounding;
  int64_t channels = 0;
};

/// The sum of a window must fit in 32 bits. The maximum needs the same levels in and out.
void integer_pool(Isa isa, const IntegerImages& images, Pooling::Kind kind, const Window2d& window, Range lines);

/// The taps along one axis: output i has those from starts[i] to starts[i + 1].
struct BlendAxis {
  std::span<const std::int32_t> starts;
  const Blend::Tap* taps = nullptr;
};

/// `scratch` holds a line of the input, `input_width` pixels, and one more vector.
void integer_resize(Isa isa, const IntegerImages& images, int64_t input_width, const BlendAxis& down,
                    const BlendAxis& across, Range lines, float* scratch);

}  // namespace brink::kernels
