#include <algorithm>
#include <cctype>

#include "base/errors.h"
#include "formats/common/composite/helpers.h"
#include "ops/layers/matmul.h"
#include "ops/movement/expand.h"

namespace brink::formats {
namespace {

using namespace ops;

constexpr std::string_view kEllipsis = "...";

/// A tensor with one label for each axis. The axes of an ellipsis have the labels 1, 2, ..., counted from the last.
struct Term {
  ValueId value;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

std::string ellipsis_labels(size_t count) {
  std::string labels;
  for (size_t i = count; i > 0; --i) labels += static_cast<char>(i);
  return labels;
}

/// `text` with its ellipsis, if it has one, spelt out as that many labels.
std::string parse_labels(std::string text, size_t ellipsis_axes) {
  const size_t ellipsis = text.find(kEllipsis);
  if (ellipsis != std::string::npos) text.erase(ellipsis, kEllipsis.size());
  if (!std::all_of(text.begin(), text.end(), [](unsigned char label) { return std::isalpha(label) != 0; })) {
    throw InvalidModel("the term '{}' of its equation is not made of letters", text);
  }
  return ellipsis == std::string::npos ? text : text.insert(ellipsis, ellipsis_labels(ellipsis_axes));
}

ValueId arranged(Builder& b, const Term& term, const std::string& labels) {
  Ints order;
  for (const char label : labels) order.push_back(static_cast<int64_t>(term.labels.find(label)));
  return transpose(b, term.value, order);
}

Term sum_over(Builder& b, const Term& term, size_t axis) {
  return {reduce(b, Reduce::Function::sum, term.value, {static_cast<int64_t>(axis)}, false),
          std::string(term.labels).erase(axis, 1)};
}

/// Takes the diagonal where a label repeats, and sums over the labels that are not `needed`.
Term simplified(Builder& b, Term term, std::string_view needed) {
  for (size_t axis = term.labels.size(); axis-- > 0;) {
    const size_t first = term.labels.find(term.labels[axis]);
    if (first != axis) {
      const auto positions = [&](size_t along) {
        return count_along(b, extent(b, term.value, static_cast<int64_t>(along)), along, term.labels.size());
      };
      const ValueId diagonal = binary(b, Binary::Function::equal, positions(first), positions(axis));
      term.value = where(b, diagonal, term.value, scalar_like(b, term.value, 0));
    }
    if (first != axis || !has(needed, term.labels[axis])) term = sum_over(b, term, axis);
  }
  return term;
}

ValueId size_of_label(Builder& b, const Term& term, char label) {
  return size_of_axis(b, term.value, static_cast<int64_t>(term.labels.find(label)));
}

/// [batch..., rows, columns], where each of the last two axes merges any number of labels.
ValueId as_matrices(Builder& b, const Term& term, const std::string& batch, const std::string& rows,
                    const std::string& columns) {
  const ValueId value = arranged(b, term, batch + rows + columns);
  if (rows.size() == 1 && columns.size() == 1) return value;
  ValueIds sizes;
  for (const char label : batch) sizes.push_back(size_of_label(b, term, label));
  for (const std::string& merged : {rows, columns}) {
    sizes.push_back(integers(b, {1}));
    for (const char label : merged) sizes.back() = mul(b, sizes.back(), size_of_label(b, term, label));
  }
  return reshape(b, value, concat(b, sizes, 0));
}

/// A label that two terms sum over may have the size 1 in one of them, which a product of matrices would not broadcast.
void broadcast_label(Builder& b, Term& left, Term& right, char label) {
  const auto size_in = [&](const Term& term) {
    return b.shape(term.value).is_ranked() ? b.shape(term.value)[term.labels.find(label)] : Dim::unknown();
  };
  const Dim left_size = size_in(left);
  const Dim right_size = size_in(right);
  if (left_size == right_size) return;
  if (left_size == 1 || right_size == 1) {
    for (Term* term : {&left, &right}) *term = sum_over(b, *term, term->labels.find(label));
    return;
  }
  const auto stretch = [&](Term& term, const Term& other) {
    const Ints later(term.labels.size() - 1 - term.labels.find(label), 1);
    const ValueId size = size_of_label(b, other, label);
    term.value = b.emit(Expand{}, {term.value, later.empty() ? size : concat(b, {size, integers(b, later)}, 0)});
  };
  if (!provably_different(left_size, 1)) stretch(left, right);
  if (!provably_different(right_size, 1)) stretch(right, left);
}

Term contracted(Builder& b, Term left, Term right, std::string_view needed) {
  for (const char label : std::string(left.labels)) {
    if (has(right.labels, label) && !has(needed, label)) broadcast_label(b, left, right, label);
  }
  std::string batch;
  std::string rows;
  std::string summed;
  std::string columns;
  for (const char label : left.labels)
    (!has(right.labels, label) ? rows : has(needed, label) ? batch : summed) += label;
  for (const char label : right.labels) {
    if (!has(left.labels, label)) columns += label;
  }
  const ValueIds matrices{as_matrices(b, left, batch, rows, summed), as_matrices(b, right, batch, summed, columns)};
  Term result{b.emit(MatMul{}, matrices), batch + rows + columns};
  if (rows.size() == 1 && columns.size() == 1) return result;
  ValueIds sizes{slice(b, shape_of(b, result.value), 0, 0, std::ssize(batch))};
  for (const char label : rows) sizes.push_back(size_of_label(b, left, label));
  for (const char label : columns) sizes.push_back(size_of_label(b, right, label));
  result.value = reshape(b, result.value, concat(b, sizes, 0));
  return result;
}

/// Without "->", the result has the labels that occur once, in alphabetical order.
std::string implied_result(std::string_view operands) {
  std::string labels;
  for (const char label : operands) {
    const bool is_letter = std::isalpha(static_cast<unsigned char>(label)) != 0;
    if (is_letter && std::count(operands.begin(), operands.end(), label) == 1) labels += label;
  }
  std::sort(labels.begin(), labels.end());
  return std::string(kEllipsis) + labels;
}

}  // namespace

ValueId einsum(Builder& b, std::string_view equation, const ValueIds& inputs) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::vector<std::string> operands = split(text.substr(0, arrow), ',');
  if (operands.size() != inputs.size()) {
    throw InvalidModel("the equation '{}' does not fit its {} inputs", equation, inputs.size());
  }

  std::vector<Term> terms;
  std::string all_labels;
  size_t ellipsis_axes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t letters = parse_labels(operands[i], 0).size();
    const bool has_ellipsis = letters != operands[i].size();
    const size_t rank = has_ellipsis || b.shape(inputs[i]).is_ranked() ? b.rank(inputs[i]) : letters;
    if (has_ellipsis ? rank < letters : rank != letters) {
      throw InvalidModel("the term '{}' of its equation does not fit the shape {}", operands[i], b.shape(inputs[i]));
    }
    ellipsis_axes = std::max(ellipsis_axes, rank - letters);
    terms.push_back({inputs[i], parse_labels(operands[i], rank - letters)});
    all_labels += terms.back().labels;
  }
  const std::string result =
      parse_labels(arrow == std::string::npos ? implied_result(text) : text.substr(arrow + 2), ellipsis_axes);
  for (const char label : result) {
    if (!has(all_labels, label) || result.find(label) != result.rfind(label)) {
      throw InvalidModel("the result of the equation '{}' repeats a label, or has a new one", equation);
    }
  }

  Term total;
  for (size_t i = 0; i < terms.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    const Term next = simplified(b, terms[i], needed + total.labels);
    total = i == 0 ? next : contracted(b, total, next, needed);
  }
  return arranged(b, total, result);
}

}  // namespace brink::formats
