#include "execute/cpu/integer/products.h"

#include "base/numbers.h"
#include "execute/cpu/convolution.h"
#include "execute/cpu/integer/rows.h"
#include "execute/cpu/integer/scales.h"
#include "kernels/gemm.h"
#include "kernels/integer/depthwise.h"
#include "kernels/integer/winograd.h"
#include "kernels/pack.h"

namespace brink::cpu {
namespace {

constexpr std::int32_t kEmptySlot = kernels::UnpackedIntegers::kEmpty;

/// Weights that are packed with different scales are not shared.
std::string scales_key(const ops::Quantized& op) {
  std::string key = format("{}", output_scale(op));
  for (const ops::QuantizationPtr& quantization : op.inputs) {
    key += quantization ? form_of_list(quantization->scales) + form_of_list(quantization->zero_points) : " none";
  }
  return key;
}

/// A list with one entry stands for every channel, and one with an entry for each output of a group for every group.
template <class List>
auto of_channel(const List& values, int64_t channel) {
  return values[channel % std::ssize(values)];
}

/// What packing needs to know of some columns.
struct Columns {
  std::vector<std::int32_t> zero_points;
  std::vector<float> multipliers;
  std::vector<float> biases;

  explicit Columns(int64_t count) : zero_points(count), multipliers(count), biases(count) {}

  void fill(const ops::Quantized& op, int64_t first_channel, const View& bias, const std::byte* bias_data) {
    for (size_t i = 0; i < biases.size(); ++i) {
      const int64_t channel = first_channel + static_cast<int64_t>(i);
      zero_points[i] = static_cast<std::int32_t>(of_channel(op.input(1)->zero_points, channel));
      multipliers[i] = static_cast<float>(static_cast<double>(op.input(0)->scales[0]) *
                                          of_channel(op.input(1)->scales, channel) / output_scale(op));
      if (bias_data == nullptr) continue;
      double real = 0;
      convert_elements(bias.type, bias_data + channel % bias.size() * size_of(bias.type), ElementType::f64, &real, 1);
      if (const Quantization* own = op.input(2)) {
        real = (real - static_cast<double>(of_channel(own->zero_points, channel))) * of_channel(own->scales, channel);
      }
      biases[i] = static_cast<float>(real / output_scale(op));
    }
  }
};

}  // namespace

IntegerProduct::IntegerProduct(FactTable facts, const Node& node, kernels::Isa dot_isa, bool by_taps)
    : op_(node.op.as<ops::Quantized>()),
      isa_(dot_isa),
      input_type_(facts.element(node.inputs[0])),
      weight_type_(facts.element(node.inputs[1])),
      by_taps_(by_taps) {
  // Weights less their zero point fit in a signed byte only if it is in the middle of their range.
  const Ints& zero_points = op_->input(1)->zero_points;
  has_byte_words_ = kernels::has_byte_dot(isa_) && kernels::is_byte(input_type_) && kernels::is_byte(weight_type_) &&
                    std::count(zero_points.begin(), zero_points.end(), 128 - kernels::sign_offset(weight_type_)) ==
                        std::ssize(zero_points);
}

IntegerProduct IntegerProduct::with_full_words(kernels::Isa isa) const {
  IntegerProduct result = *this;
  result.by_taps_ = false;
  result.isa_ = isa;
  result.has_byte_words_ = has_byte_words_ && kernels::has_byte_dot(isa);
  return result;
}

ElementType IntegerProduct::word_type() const {
  return per_word() == 4 ? kernels::byte_dot_input(isa_) : ElementType::i16;
}

std::int32_t IntegerProduct::word_zero_point() const {
  return input_zero_point() + kernels::retyping_offset(input_type_, word_type());
}

kernels::Rounding IntegerProduct::rounding() const { return rounding_of(*op_); }

Label IntegerProduct::name(const Label& kernel) const {
  const bool uses_dot = per_word() == 4 || (per_word() == 2 && isa_ != kernels::Isa::neon_dot);
  return Label("integer_", kernel, "_", to_string(uses_dot ? isa_ : kernels::without_byte_dot(isa_)));
}

kernels::Summation IntegerProduct::summation(int64_t words) const {
  // Either byte of a split weight, and any weight of 8 bits less its zero point.
  constexpr int64_t kLargestWeight = 256;
  const int64_t safe_words = INT32_MAX / (widest_difference(input_type_) * kLargestWeight * per_word());
  return {per_word(), words, op_->to == ElementType::i32 ? INT32_MAX : safe_words, !kernels::is_byte(weight_type_)};
}

View IntegerProduct::staged(CpuBinder& binder, const View& input, const Ints& shape, const Ints& before,
                            const Order& order, int64_t run, Packing packing) const {
  const ElementType type = word_type();
  if (input.type == type && shape == input.shape && run % per_word() == 0) return binder.packed(input, order, packing);
  // A word that is not full reads past its run.
  const View padded =
      View::dense(binder.temporary(type, {product(shape) + per_word()}, {0}).address, type, shape, order);
  View middle = input;
  if (input.type != type) {
    middle = padded;
    for (size_t axis = 0; axis < shape.size(); ++axis) middle = middle.sliced(axis, before[axis], input.shape[axis]);
  }
  if (input.type != type && input.size() > 0) {
    emit_rows(binder, "", binder.packed(input, order, Packing::rows), middle,
              [from = input.type, type, isa = binder.isa()](const Frame&, const kernels::RowPairs& data) {
                kernels::retype(isa, data, from, type);
              });
  }
  copy_with_padding(binder, middle, padded, before, binder.filled(type, {}, word_zero_point()));
  return padded;
}

Matrices IntegerProduct::in_words(Matrices matrices, int64_t run) const {
  if (run % per_word() == 0) return matrices;
  OffsetTable slots;
  for (auto first = matrices.offsets.begin(); first != matrices.offsets.end(); first += run) {
    slots.insert(slots.end(), first, first + run);
    slots.resize(round_up(std::ssize(slots), per_word()), kEmptySlot);
  }
  matrices.offsets = std::move(slots);
  return matrices;
}

PackJob IntegerProduct::packing_of(Matrices matrices, kernels::PackedFor kernel) const {
  const kernels::Summation sum = summation(std::ssize(matrices.offsets) / per_word());
  const int64_t size = kernels::Panels(isa_, matrices.columns).padded_columns() * sum.packed_rows();
  const int64_t count = iterations(matrices.loops);
  PackJob job{matrices.source.address, matrices.bias.address, ElementType::i32, checked_multiply(size, count)};
  job.pack = [=, m = std::move(matrices), op = op_, isa = isa_, zero_point = word_zero_point()](
                 const std::byte* weights, const std::byte* bias, std::byte* target) {
    Columns columns(m.columns);
    for (int64_t i = 0; i < count; ++i) {
      const Offsets at = offsets_at(m.loops, i);
      columns.fill(*op, at[1], m.bias, bias);
      kernels::pack_integers(
          isa, sum,
          {weights + at[0] * static_cast<int64_t>(size_of(m.source.type)), m.source.type, m.offsets, m.columns,
           m.column_step, zero_point, columns.zero_points.data(), columns.multipliers.data(), columns.biases.data()},
          kernel, reinterpret_cast<std::int32_t*>(target) + i * size);
    }
  };
  return job;
}

Tensor IntegerProduct::pack(Preparer& preparer, Matrices matrices, kernels::PackedFor kernel) const {
  const std::string form = format("integers {} {} {} {} {} {} {}", static_cast<int>(kernel), isa_, per_word(),
                                  summation(0).words_in_run, word_zero_point(), scales_key(*op_), form_of(matrices));
  return preparer.pack(packing_of(std::move(matrices), kernel), form);
}

Tensor IntegerProduct::pack_winograd(Preparer& preparer, const View& weights, const View& bias,
                                     const kernels::Winograd& problem) const {
  const int64_t count = problem.output_channels;
  const int64_t size = kernels::Panels(isa_, count).padded_columns() * kernels::point_summation(problem).packed_rows();
  const auto pack = [&](const std::byte* levels, const std::byte* biases, std::byte* target) {
    Columns columns(count);
    columns.fill(*op_, 0, bias, biases);
    const kernels::UnpackedIntegers direct{levels,
                                           weights.type,
                                           {},
                                           count,
                                           9 * problem.input_channels,
                                           0,
                                           columns.zero_points.data(),
                                           columns.multipliers.data(),
                                           columns.biases.data()};
    kernels::integer_winograd_weights(isa_, problem, direct, reinterpret_cast<std::int32_t*>(target));
  };
  return preparer.pack({weights.address, bias.address, ElementType::i32, size * problem.points(), pack},
                       "integer winograd " + scales_key(*op_));
}

void IntegerProduct::multiply(CpuBinder& binder, const Label& kernel, Product product, int64_t run) const {
  using enum Product::Operand;
  const kernels::Panels panels(isa_, product.columns);
  const auto input_bytes = static_cast<int64_t>(size_of(word_type()));
  OffsetTable words;
  for (int64_t first = 0; first < std::ssize(product.offsets); first += run) {
    for (int64_t term = first; term < first + run; term += per_word())
      words.push_back(table_offset(product.offsets[term] * input_bytes));
  }
  product.offsets = std::move(words);
  const kernels::Summation sum = summation(std::ssize(product.offsets));
  const int64_t word_run = kernels::longest_run(product.offsets, 4);
  for (Loop& loop : product.loops) {
    loop.steps[kInput] *= input_bytes;
    loop.steps[kOutput] *= static_cast<int64_t>(size_of(op_->to));
    loop.steps[kWeights] *= panels.padded_columns() * sum.packed_rows();
  }
  const ProductSchedule schedule(binder, std::move(product.loops), product.columns, by_taps_ ? 1 : panels.count(),
                                 (sum.packed_rows() + 4) * panels.padded_columns() / kernels::lanes(isa_) / 2);
  const Addresses touched{product.input, product.weights, product.output};
  binder.emit(name(kernel), touched,
              [=, p = std::move(product), rounding = rounding(), isa = isa_](const Frame& frame) {
                const Loop& row = schedule.row;
                const Loop& line = schedule.line;
                schedule.run(frame.pool, [&](const Offsets& at, Range rows, Range some_panels, int) {
                  const kernels::IntegerGemm gemm{
                      .input = {frame.at<std::byte>(p.input) + at[kInput], row.steps[kInput], line.steps[kInput]},
                      .offsets = p.offsets.data(),
                      .run = word_run,
                      .summation = sum,
                      .weights = frame.at<std::int32_t>(p.weights) + at[kWeights],
                      .columns = p.columns,
                      .output = {frame.at<std::byte>(p.output) + at[kOutput], row.steps[kOutput], line.steps[kOutput]},
                      .width = row.size,
                      .rounding = rounding};
                  p.depthwise ? kernels::integer_depthwise_taps(isa, gemm, rows)
                              : kernels::integer_gemm(isa, gemm, rows, some_panels);
                });
              });
}

namespace {

/// Its vectors must be full, so a few channels take narrower ones.
IntegerProduct for_image_kernel(const Convolution& conv) {
  const kernels::Isa isa = conv.integer->isa();
  const bool is_too_wide =
      kernels::without_byte_dot(isa) == kernels::Isa::avx512 && conv.groups < kernels::lanes(kernels::Isa::avx512);
  return conv.integer->with_full_words(is_too_wide ? kernels::Isa::avx2 : isa);
}

/// A word holds the taps of one column.
Matrices image_matrix(const Convolution& conv, int64_t per_word) {
  const int64_t side = conv.window.kernel.back();
  OffsetTable slots;
  for (int64_t top = 0; top < side; top += per_word) {
    for (int64_t x = 0; x < side; ++x) {
      for (int64_t y = top; y < top + per_word; ++y)
        slots.push_back(y < side ? table_offset(y * side + x) : kEmptySlot);
    }
  }
  return depthwise_matrix(conv, std::move(slots));
}

}  // namespace

bool has_integer_image_kernel(const Convolution& conv, const kernels::Window2d& window) {
  return kernels::is_byte(conv.input.type) && kernels::is_byte(conv.weights.type) &&
         kernels::is_byte(conv.output.type) &&
         kernels::has_integer_depthwise_image_kernel(for_image_kernel(conv).isa(), window, conv.groups);
}

Tensor prepare_integer_image(Preparer& preparer, const Convolution& conv) {
  const IntegerProduct integer = for_image_kernel(conv);
  return integer.pack(preparer, image_matrix(conv, integer.per_word()), kernels::PackedFor::depthwise_image);
}

void emit_integer_image(CpuBinder& binder, const Convolution& conv, const kernels::Window2d& window) {
  const IntegerProduct integer = for_image_kernel(conv);
  const kernels::Isa isa = integer.isa();
  const int64_t side = window.x.kernel;
  const kernels::IntegerDepthwiseImage problem{
      .flips_sign = kernels::retyping_offset(conv.input.type, integer.word_type()) != 0,
      .window = window,
      .channels = conv.groups,
      .summation = integer.summation(ceil_div(side, integer.per_word()) * side),
      .rounding = integer.rounding()};
  const Address weights = binder.prepared() != nullptr
                              ? binder.weights(binder.prepared()->depthwise_image)
                              : binder.pack_in_each_run(integer.packing_of(image_matrix(conv, integer.per_word()),
                                                                           kernels::PackedFor::depthwise_image));
  View input = binder.packed(conv.input, channels_last(4), Packing::rows);
  // One line of padding stands for any line, so pixels must be close together and go forwards.
  if (input.strides[3] < 0 || input.strides[3] > 4 * conv.groups)
    input = binder.packed(input, channels_last(4), Packing::dense);
  const int64_t line_bytes = window.x.input * input.strides[3] + conv.groups;
  const Address padding = binder.filled(input.type, {line_bytes}, integer.input_zero_point()).address;
  const auto run = [=, from = Image::of(input), to = Image::of(conv.output)](const Frame& frame, int64_t image,
                                                                             Range lines, int) {
    kernels::IntegerDepthwiseImage call = problem;
    call.input = from.rows<const std::byte>(frame, image);
    call.padding = frame.at<std::byte>(padding);
    call.output = to.rows<std::byte>(frame, image);
    call.weights = frame.at<std::int32_t>(weights);
    kernels::integer_depthwise_image(isa, call, lines);
  };
  binder.emit_lines(integer.name(Label("depthwise_", side, "x", side)), {input, conv.output, window.y, 1, run},
                    {weights, padding},
                    conv.output.size() * (problem.summation.words + 4) / kernels::lanes(binder.isa()));
}

}  // namespace brink::cpu
