// On known elements, symbolic_value() is exactly what evaluate() gives, or nothing.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "ops/bound_inputs.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/range.h"
#include "ops/movement/concat.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/slice.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/reduce.h"
#include "support/tensors.h"

namespace brink::testing {
namespace {

using namespace ops;

/// Random calls on short integer tensors, with the values at which integer arithmetic goes wrong.
class SizeArithmetic {
 public:
  static constexpr int kFamilies = 16;

  explicit SizeArithmetic(std::uint64_t seed) : random_(seed), type_(any_type()), shape_(any_shape()) {}

  Call call(int family) {
    const Tensor x = elements(shape_);
    const int64_t rank = std::ssize(shape_);
    const int64_t axis = random_.integer(-rank, std::max<int64_t>(rank - 1, 0));
    switch (family) {
      case 0:
      case 1:
        return {Binary{any_function(Binary::Function::shift_right)}, {elements(narrowed()), elements(narrowed())}};
      case 2:
        return {Unary{any_function(Unary::Function::is_inf), -1.5F, 200}, {x}};
      case 3:
        return {Cast{any_type()}, {x}};
      case 4:
        return {Where{}, {converted(elements(narrowed()), ElementType::boolean), x, elements(narrowed())}};
      case 5:
        return gather(x, axis);
      case 6:
        return {Slice{}, {x, values(1), values(1), integer_list({axis}), values(1)}};
      case 7:
        return concat(x, axis);
      case 8:
        return {Transpose{shuffled_axes()}, {x}};
      case 9:
        return {Expand{}, {elements(narrowed()), integer_list(shape_)}};
      case 10:
        return {Tile{}, {x, small_values({rank}, 0, 3)}};
      case 11:
        return {Range{}, {elements({}), elements({}), elements({})}};
      case 12:
      case 13:
        return {Reduce{any_function(Reduce::Function::log_sum_exp), random_.chance(0.5F)},
                {x, random_.chance(0.3F) ? Tensor() : small_values({random_.integer(0, 2)}, -rank, rank)}};
      case 14:
        return {ShapeOf{}, {x}};
      default:
        return random_.pick<Call>({{Identity{}, {x}},
                                   {Reshape{}, {x, integer_list({1, -1})}},
                                   {Flatten{axis}, {x}},
                                   {Squeeze{}, {x}},
                                   {Unsqueeze{}, {x, integer_list({axis})}}});
    }
  }

 private:
  ElementType any_type() {
    using enum ElementType;
    return random_.pick({i64, i64, i64, i32, i32, boolean, boolean, u8, i8, i16, u16, u32, u64, f32});
  }

  template <class Function>
  Function any_function(Function last) {
    return static_cast<Function>(random_.integer(0, static_cast<int64_t>(last)));
  }

  Ints any_shape() {
    Ints shape(random_.integer(0, 3));
    for (int64_t& size : shape) size = random_.chance(0.05F) ? 0 : random_.integer(1, 4);
    return shape;
  }

  /// A shape that broadcasts to the main one.
  Ints narrowed() {
    Ints shape(shape_.begin() + random_.integer(0, std::ssize(shape_) / 2), shape_.end());
    for (int64_t& size : shape) size = random_.chance(0.3F) ? 1 : size;
    return shape;
  }

  Ints shuffled_axes() {
    Ints axes = first_integers(shape_.size());
    for (int64_t i = 1; i < std::ssize(axes); ++i) std::swap(axes[i], axes[random_.integer(0, i)]);
    return axes;
  }

  Tensor values(int64_t count) {
    Ints values(count);
    for (int64_t& value : values) {
      value = random_.chance(0.75F)
                  ? random_.integer(-5, 5)
                  : random_.pick<int64_t>({INT64_MAX, INT64_MIN, INT32_MAX, INT32_MIN, 1LL << 32, 64, 255});
    }
    return integer_list(values);
  }

  Tensor elements(const Ints& shape) { return converted(values(product(shape)), type_).reshaped(shape); }

  Tensor small_values(const Ints& shape, int64_t low, int64_t high) {
    Ints values(product(shape));
    for (int64_t& value : values) value = random_.integer(low, high);
    return from_integers(random_.pick({ElementType::i64, ElementType::i32}), shape, values);
  }

  Call gather(const Tensor& x, int64_t axis) {
    const size_t batch_axes = shape_.size() > 1 && random_.chance(0.3F) ? 1 : 0;
    Ints shape(shape_.begin(), shape_.begin() + batch_axes);
    if (random_.chance(0.6F)) shape.push_back(random_.integer(0, 3));
    return {Gather{axis, batch_axes}, {x, small_values(shape, -2, 2)}};
  }

  Call concat(const Tensor& x, int64_t axis) {
    Call call{Concat{axis}, {x}};
    for (int64_t more = shape_.empty() ? 0 : random_.integer(0, 3); more > 0; --more) {
      Ints shape = shape_;
      shape[Axis(axis).in(shape.size())] = random_.integer(0, 3);
      call.inputs.push_back(elements(shape));
    }
    return call;
  }

  Random random_;
  ElementType type_;
  Ints shape_;
};

/// Nothing if it throws.
template <class Action>
auto unless_refused(Action action) -> std::optional<decltype(action())> {
  try {
    return action();
  } catch (const Error& error) {
    EXPECT_NE(error.kind(), Error::Kind::internal) << error.what();
    return std::nullopt;
  }
}

/// The cases in which a result that evaluate() can compute may be missing.
bool may_give_nothing(const Call& call, const Tensor& result) {
  const auto is_long_or_real = [](const Tensor& t) {
    return t && (is_float(t.type()) || t.size() > kMostSymbolicElements);
  };
  if (is_long_or_real(result) || std::ranges::any_of(call.inputs, is_long_or_real)) return true;
  const auto* reduce = call.op.as<Reduce>();
  return reduce != nullptr && (call.inputs[0].size() == 0 || reduce->function == Reduce::Function::l2 ||
                               reduce->function >= Reduce::Function::log_sum);
}

TEST(SymbolicValue, AgreesWithEvaluationAndAllocatesNothing) {
  std::map<int, int> exact_by_family;
  int refused = 0;
  for (int seed = 0; seed < 30000; ++seed) {
    const int family = seed % SizeArithmetic::kFamilies;
    const Call call = SizeArithmetic(seed).call(family);
    const BoundInputs bound(call, seed / SizeArithmetic::kFamilies % 2 == 0 ? BoundInputs::Elements::constant
                                                                            : BoundInputs::Elements::symbolic);
    const Inputs in = bound.get();
    const auto shapes = unless_refused([&] { return call.op.element_types(in), call.op.shapes(in); });
    if (!shapes) continue;
    SCOPED_TRACE(format("seed {}: {} {} on {}", seed, call.op.name(), call.op.attributes(), call.inputs));
    const std::optional<Dims> value = call.op.symbolic_value(in);
    ASSERT_EQ(allocations_when_warm([&] { call.op.symbolic_value(in); }), 0);
    if (shapes->front().element_count().value() > kMostSymbolicElements) {
      ASSERT_FALSE(value);
      continue;
    }
    const auto result = unless_refused([&] { return call.op.evaluate(call.inputs)[0]; });
    refused += result ? 0 : 1;
    if (!value) {
      ASSERT_TRUE(!result || may_give_nothing(call, *result));
      continue;
    }
    ASSERT_TRUE(result && !is_float(result->type()));
    ASSERT_EQ(known_values(*value), to_integers(*result));
    ++exact_by_family[family];
  }
  for (int family = 0; family < SizeArithmetic::kFamilies; ++family) EXPECT_GT(exact_by_family[family], 300) << family;
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace brink::testing
