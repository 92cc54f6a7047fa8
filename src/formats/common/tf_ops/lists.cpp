#include "formats/common/tf_ops/lists.h"

#include <algorithm>

#include "formats/common/tf_ops/tf_ops.h"
#include "ops/movement/expand.h"

namespace brink::formats::tf_ops {
namespace {

constexpr size_t kHighestTriedElementRank = 6;

/// The shapes that the body gives, when each list has at least the rank in `ranks`.
Shapes shapes_after_one_round(const Builder& outer, const ValueIds& values, const std::vector<size_t>& ranks,
                              const Callee& body) {
  Graph trial;
  Builder b(trial);
  ValueIds arguments;
  for (size_t i = 0; i < values.size(); ++i) {
    const Fact& fact = outer.fact(values[i]);
    const bool is_counter = fact.type.shape == Shape();
    arguments.push_back(fact.constant && !is_counter ? b.constant(fact.constant) : trial.add_input("", fact.type));
    if (ranks[i] > 0) arguments[i] = list_sized_for(b, arguments[i], ops::integers(b, Ints(ranks[i], 1)));
  }
  Shapes shapes;
  for (const ValueId result : body(b, arguments)) shapes.push_back(b.shape(result));
  shapes.resize(values.size(), Shape::unranked());
  return shapes;
}

}  // namespace

ValueId list_sized_for(Builder& b, ValueId list, ValueId element_sizes) {
  const int64_t rank = known_length(b, element_sizes, "elements' shape");
  for (auto axis = static_cast<int64_t>(b.rank(list)); axis <= rank; ++axis) list = ops::unsqueeze(b, list, {axis});
  return b.emit(ops::Expand{}, {list, element_sizes});
}

ValueIds emit_while_with_lists(Builder& b, ValueIds values, const std::vector<size_t>& lists, const Callee& condition,
                               const Callee& body) {
  // A trial of the body shows what it writes to the lists, so that they can have that shape from the start. A list that
  // is written in one branch only has no rank afterwards, unless it had the right one before.
  std::vector<size_t> unsettled = lists;
  std::erase_if(unsettled, [&](size_t i) { return !b.shape(values[i]).is_ranked(); });
  for (size_t rank = 0; rank <= kHighestTriedElementRank && !unsettled.empty(); ++rank) {
    std::vector<size_t> ranks(values.size());
    for (const size_t i : unsettled) ranks[i] = rank;
    const Shapes written = shapes_after_one_round(b, values, ranks, body);
    std::erase_if(unsettled, [&](size_t i) {
      if (!written[i].is_ranked()) return b.rank(values[i]) != 1;
      if (written[i] == b.shape(values[i])) return true;
      Ints sizes;
      for (size_t axis = 1; axis < written[i].rank(); ++axis) sizes.push_back(written[i][axis].known().value_or(1));
      values[i] = list_sized_for(b, values[i], ops::integers(b, sizes));
      return true;
    });
  }
  return emit_while(b, values, condition, body);
}

}  // namespace brink::formats::tf_ops
