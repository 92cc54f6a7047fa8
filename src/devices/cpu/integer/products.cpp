#include "devices/cpu/integer/products.h"

#include "base/numbers.h"
#include "devices/cpu/convolution.h"
#include "devices/cpu/integer/rows.h"
#include "devices/cpu/integer/scales.h"
#include "kernels/gemm.h"
#include "kernels/integer/depthwise.h"
#include "kernels/integer/winograd.h"
#include "kernels/pack.h"

namespace brink::cpu {
namespace {

constexpr std::int32_t kEmptySlot = kernels::UnpackedIntegers::kEmpty;

/// Puts inputs that lie together into words. `inputs` become the words' offsets, and `weights` their slots.
void gather_words(OffsetTable& inputs, OffsetTable& weights, int64_t per_word) {
  std::vector<std::pair<std::int32_t, std::int32_t>> terms;
  for (size_t i = 0; i < inputs.size(); ++i) terms.emplace_back(inputs[i], weights[i]);
  std::sort(terms.begin(), terms.end());
  inputs.clear();
  weights.clear();
  for (const auto& [input, weight] : terms) {
    const auto slot = [&, input = input] { return weights.end() - per_word + (input - inputs.back()); };
    if (inputs.empty() || input - inputs.back() >= per_word || *slot() != kEmptySlot) {
      // The last word steps back, so as to read nothing beyond the inputs.
      const int64_t latest = std::max<int64_t>(terms.front().first, terms.back().first + 1 - per_word);
      inputs.push_back(table_offset(std::min<int64_t>(input, latest)));
      weights.resize(weights.size() + per_word, kEmptySlot);
    }
    *slot() = weight;
  }
}

template <class List>
void append_bytes(std::string& key, const List& values) {
  key += format(" {}:", values.size());
  key.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof values[0]);
}

/// Weights that are packed with different scales are not shared.
std::string scales_key(const ops::Quantized& op) {
  std::string key = format("{}", output_scale(op));
  for (const ops::QuantizationPtr& quantization : op.inputs) {
    append_bytes(key, quantization ? quantization->scales : std::vector<float>());
    append_bytes(key, quantization ? quantization->zero_points : Ints());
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

IntegerProduct::IntegerProduct(const Lowering& l, const Node& node, bool by_taps)
    : op_(node.op.as<ops::Quantized>()),
      isa_(l.dot_isa()),
      input_type_(l.graph().element(node.inputs[0])),
      weight_type_(l.graph().element(node.inputs[1])),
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

std::string IntegerProduct::name(std::string_view kernel) const {
  const bool uses_dot = per_word() == 4 || (per_word() == 2 && isa_ != kernels::Isa::neon_dot);
  return format("integer_{}_{}", kernel, uses_dot ? isa_ : kernels::without_byte_dot(isa_));
}

kernels::Summation IntegerProduct::summation(int64_t words) const {
  // Either byte of a split weight, and any weight of 8 bits less its zero point.
  constexpr int64_t kLargestWeight = 256;
  const int64_t safe_words = INT32_MAX / (widest_difference(input_type_) * kLargestWeight * per_word());
  return {per_word(), words, op_->to == ElementType::i32 ? INT32_MAX : safe_words, !kernels::is_byte(weight_type_)};
}

View IntegerProduct::staged(Lowering& l, const View& input, const Ints& shape, const Ints& before, const Order& order,
                            int64_t run) const {
  const ElementType type = word_type();
  if (input.type == type && shape == input.shape && run >= per_word()) return l.packed(input, order, Packing::rows);
  // A sum over less than a word reads past its inputs, with weights of zero.
  const View padded = View::dense(l.temporary(type, {product(shape) + per_word()}, {0}).address, type, shape, order);
  View middle = input;
  if (input.type != type) {
    middle = padded;
    for (size_t axis = 0; axis < shape.size(); ++axis) middle = middle.sliced(axis, before[axis], input.shape[axis]);
    emit_rows(l, "", l.packed(input, order, Packing::rows), middle,
              [from = input.type, type, isa = l.isa()](const Frame&, const kernels::RowPairs& data) {
                kernels::retype(isa, data, from, type);
              });
  }
  copy_with_padding(l, middle, padded, before, l.constant(filled(type, {}, word_zero_point())));
  return padded;
}

View IntegerProduct::pack(Lowering& l, Matrices matrices, kernels::PackedFor kernel) const {
  const kernels::Summation sum = summation(std::ssize(matrices.offsets) / per_word());
  const int64_t size = kernels::Panels(isa_, matrices.columns).padded_columns() * sum.packed_rows();
  const int64_t count = turns(matrices.loops);
  std::string key =
      format("integers {} {} {} {} {} {} {} {}", static_cast<int>(kernel), matrices.columns, matrices.column_step,
             count, sum.per_word, sum.words_in_run, word_zero_point(), scales_key(*op_));
  append_bytes(key, matrices.offsets);
  const std::vector<View> sources{matrices.source, matrices.bias};
  return l.prepared(key, sources, ElementType::i32, checked_multiply(size, count),
                    [=, m = std::move(matrices), op = *op_, isa = isa_, zero_point = word_zero_point()](
                        auto from, std::byte* target) {
                      Columns columns(m.columns);
                      for (int64_t i = 0; i < count; ++i) {
                        const Offsets at = offsets_at(m.loops, i);
                        columns.fill(op, at[1], m.bias, from[1]);
                        kernels::pack_integers(
                            isa, sum,
                            {from[0] + at[0] * static_cast<int64_t>(size_of(m.source.type)), m.source.type, m.offsets,
                             m.columns, m.column_step, zero_point, columns.zero_points.data(),
                             columns.multipliers.data(), columns.biases.data()},
                            kernel, reinterpret_cast<std::int32_t*>(target) + i * size);
                      }
                    });
}

View IntegerProduct::pack_winograd(Lowering& l, const View& weights, const View& bias,
                                   const kernels::Winograd& problem) const {
  const int64_t count = problem.output_channels;
  const int64_t size = kernels::Panels(isa_, count).padded_columns() * kernels::point_summation(problem).packed_rows();
  return l.prepared("integer winograd " + scales_key(*op_), {weights, bias}, ElementType::i32, size * problem.points(),
                    [=, op = *op_, isa = isa_](auto from, std::byte* target) {
                      Columns columns(count);
                      columns.fill(op, 0, bias, from[1]);
                      kernels::integer_winograd_weights(isa, problem,
                                                        {from[0],
                                                         weights.type,
                                                         {},
                                                         count,
                                                         9 * problem.input_channels,
                                                         0,
                                                         columns.zero_points.data(),
                                                         columns.multipliers.data(),
                                                         columns.biases.data()},
                                                        reinterpret_cast<std::int32_t*>(target));
                    });
}

void IntegerProduct::multiply(Lowering& l, std::string_view kernel, Matrices matrices, Product product) const {
  using enum Product::Operand;
  gather_words(product.offsets, matrices.offsets, per_word());
  const kernels::Summation sum = summation(std::ssize(product.offsets));
  const kernels::Panels panels(isa_, product.columns);
  product.weights =
      pack(l, std::move(matrices), by_taps_ ? kernels::PackedFor::depthwise_taps : kernels::PackedFor::gemm).address;

  const auto input_bytes = static_cast<int64_t>(size_of(word_type()));
  for (std::int32_t& offset : product.offsets) offset = table_offset(offset * input_bytes);
  const int64_t run = kernels::longest_run(product.offsets, 4);
  for (Loop& loop : product.loops) {
    loop.steps[kInput] *= input_bytes;
    loop.steps[kOutput] *= static_cast<int64_t>(size_of(op_->to));
    loop.steps[kWeights] *= panels.padded_columns() * sum.packed_rows();
  }
  const ProductSchedule schedule(l, std::move(product.loops), product.columns, by_taps_ ? 1 : panels.count(),
                                 (sum.packed_rows() + 4) * panels.padded_columns() / kernels::lanes(isa_) / 2);
  const std::vector<Address> touched{product.input, product.weights, product.output};
  l.emit(name(kernel), touched, [=, p = std::move(product), rounding = rounding(), isa = isa_](const Frame& frame) {
    const Loop& row = schedule.row;
    const Loop& line = schedule.line;
    schedule.run(frame.pool, [&](const Offsets& at, Range rows, Range some_panels, int) {
      const kernels::IntegerGemm gemm{
          .input = {frame.at<std::byte>(p.input) + at[kInput], row.steps[kInput], line.steps[kInput]},
          .offsets = p.offsets.data(),
          .run = run,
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

bool emit_integer_depthwise_image(Lowering& l, const Convolution& conv, const kernels::Window2d& window) {
  // Its vectors must be full, so a few channels take narrower ones.
  const kernels::Isa isa =
      l.isa() == kernels::Isa::avx512 && conv.groups < kernels::lanes(l.isa()) ? kernels::Isa::avx2 : l.dot_isa();
  if (!kernels::is_byte(conv.input.type) || !kernels::is_byte(conv.weights.type) ||
      !kernels::is_byte(conv.output.type) || !kernels::has_integer_depthwise_image_kernel(isa, window, conv.groups)) {
    return false;
  }
  const IntegerProduct integer = conv.integer->with_full_words(isa);
  const int64_t side = window.x.kernel;
  OffsetTable slots;
  for (int64_t top = 0; top < side; top += integer.per_word()) {
    for (int64_t x = 0; x < side; ++x) {
      for (int64_t y = top; y < top + integer.per_word(); ++y)
        slots.push_back(y < side ? table_offset(y * side + x) : kEmptySlot);
    }
  }
  const kernels::IntegerDepthwiseImage problem{
      .flips_sign = kernels::retyping_offset(conv.input.type, integer.word_type()) != 0,
      .window = window,
      .channels = conv.groups,
      .summation = integer.summation(std::ssize(slots) / integer.per_word()),
      .rounding = integer.rounding()};
  const Address weights =
      integer.pack(l, depthwise_matrix(conv, std::move(slots)), kernels::PackedFor::depthwise_image).address;

  View input = l.packed(conv.input, channels_last(4), Packing::rows);
  // One line of padding stands for any line, so pixels must be close together and go forwards.
  if (input.strides[3] < 0 || input.strides[3] > 4 * conv.groups)
    input = l.packed(input, channels_last(4), Packing::dense);
  const int64_t line_bytes = window.x.input * input.strides[3] + conv.groups;
  const Address padding = l.constant(filled(input.type, {line_bytes}, integer.input_zero_point())).address;
  const auto run = [=, from = Image::of(input), to = Image::of(conv.output)](const Frame& frame, int64_t image,
                                                                             Range lines, int) {
    kernels::IntegerDepthwiseImage call = problem;
    call.input = from.rows<const std::byte>(frame, image);
    call.padding = frame.at<std::byte>(padding);
    call.output = to.rows<std::byte>(frame, image);
    call.weights = frame.at<std::int32_t>(weights);
    kernels::integer_depthwise_image(isa, call, lines);
  };
  l.emit_lines(integer.name(format("depthwise_{}x{}", side, side)), {input, conv.output, window.y, 1, run},
               {weights, padding}, conv.output.size() * (problem.summation.words + 4) / kernels::lanes(l.isa()));
  return true;
}

}  // namespace brink::cpu
