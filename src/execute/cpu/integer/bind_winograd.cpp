#include "execute/cpu/winograd.h"
#include "kernels/integer/gemm.h"
#include "kernels/integer/winograd.h"
#include "kernels/pack.h"

namespace brink::cpu {
namespace {

template <class Byte>
kernels::Rows<Byte> in_bytes(const kernels::Rows<float>& points) {
  return {reinterpret_cast<Byte*>(points.data), points.step * 4, points.line_step * 4};
}

}  // namespace

WinogradStages integer_winograd_stages(CpuBinder& binder, const Convolution& conv, const View& input,
                                       const kernels::Winograd& problem, const PreparedWeights& prepared) {
  const IntegerProduct& integer = *conv.integer;
  const kernels::Isa isa = binder.dot_isa();
  const kernels::Summation summation = kernels::point_summation(problem);
  const kernels::Panels panels(isa, problem.output_channels);
  const Address weights = binder.weights(prepared.matrices[0]);

  const auto transform_inputs = [=, from = Image::bytes_of(input),
                                 levels = kernels::Levels{input.type, integer.input_zero_point()}](
                                    const WinogradBlock& block, Range tiles) {
    kernels::integer_winograd_input(isa, problem, from.rows<const std::byte>(block.frame, block.image), levels, tiles,
                                    in_bytes<std::byte>(block.from(block.inputs, tiles)));
  };
  const auto multiply = [=, offsets = strided_offsets(summation.words, 4)](const WinogradBlock& block, Range points) {
    const auto inputs = in_bytes<const std::byte>(block.inputs);
    const auto products = in_bytes<std::byte>(block.products);
    kernels::IntegerGemm gemm{.offsets = offsets.data(),
                              .run = summation.words,
                              .summation = summation,
                              .columns = panels.padded_columns(),
                              .width = block.tiles.size(),
                              .rounding = {ElementType::i32}};
    for (int64_t point = points.begin; point < points.end; ++point) {
      gemm.input = {inputs.at(point, 0), inputs.step};
      gemm.weights = block.frame.at<std::int32_t>(weights) + point * gemm.columns * summation.packed_rows();
      gemm.output = {products.at(point, 0), products.step};
      kernels::integer_gemm(isa, gemm, {0, gemm.width}, {0, panels.count()});
    }
  };
  const auto transform_outputs = [=, to = Image::bytes_of(conv.output), rounding = integer.rounding()](
                                     const WinogradBlock& block, Range tiles) {
    kernels::integer_winograd_output(isa, problem, in_bytes<const std::byte>(block.from(block.products, tiles)), tiles,
                                     block.frame.at<std::int32_t>(weights), rounding,
                                     to.rows<std::byte>(block.frame, block.image));
  };
  return {integer.name("winograd_2x2"), {weights}, transform_inputs, multiply, transform_outputs};
}

}  // namespace brink::cpu
