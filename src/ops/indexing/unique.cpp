#include "ops/indexing/unique.h"

#include <algorithm>
#include <map>

#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {

ElementTypes Unique::element_types(const Inputs& in) const {
  return {in.element(0), ElementType::i64, ElementType::i64, ElementType::i64};
}

Shapes Unique::shapes(const Inputs& in) const {
  const size_t along = axis.in(in.rank(0));
  const Dim count = Dim::unknown();
  return {with_size(in.shape(0), along, count), Shape{count}, Shape{in.shape(0)[along]}, Shape{count}};
}

std::string Unique::attributes() const { return AttributeText().axis(axis).flag("unsorted", !sorted).text(); }

void Unique::evaluate(const Inputs& in, Outputs& out) const {
  const size_t along = axis.in(in.rank(0));
  const Lines lines(in[0].shape(), along);
  const Ints keys = order_keys(in[0]);
  std::map<Ints, Ints> positions_by_slice;
  for (int64_t position = 0; position < lines.length; ++position) {
    Ints slice;
    for (int64_t line = 0; line < lines.count(); ++line) slice.push_back(keys[lines.at(line, position)]);
    positions_by_slice[slice].push_back(position);
  }
  std::vector<Ints> groups;
  for (auto& entry : positions_by_slice) groups.push_back(std::move(entry.second));
  if (!sorted) std::sort(groups.begin(), groups.end());

  Ints firsts;
  Ints group_of(lines.length);
  Ints counts;
  for (const Ints& positions : groups) {
    for (const int64_t position : positions) group_of[position] = std::ssize(firsts);
    firsts.push_back(positions[0]);
    counts.push_back(std::ssize(positions));
  }
  out.set(0, take_along(in[0], along, firsts));
  out.set(1, integer_list(firsts));
  out.set(2, integer_list(group_of));
  out.set(3, integer_list(counts));
}

}  // namespace brink::ops
