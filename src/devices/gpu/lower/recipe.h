#pragma once

#include "devices/gpu/lowering.h"

namespace brink::gpu {

using Objection = std::optional<std::string>;

/// How the GPU runs one kind of operator.
struct Recipe {
  /// The element types that it takes.
  enum class Types : std::uint8_t {
    /// Input 0 is f32, f16 or bf16.
    reals,
    /// Any but f64 and u64.
    numbers,
    any,
  };

  bool (*matches)(const Op&);
  Types types;
  void (*lower)(Lowering&, const Fused&);
  /// For a node of the right types whose shapes are static. May be null.
  Objection (*objection)(const Graph&, const Node&) = nullptr;
  /// If the kernel for a node ends in an Epilogue, how many addends that has room for. May be null.
  std::optional<size_t> (*room)(const Graph&, const Node&) = nullptr;
};
using Recipes = std::vector<Recipe>;

template <class T>
bool is(const Op& op) {
  return op.is<T>();
}

/// Whether it is computed as f32.
inline bool is_real(ElementType type) { return is_float(type) && type != ElementType::f64; }

/// Objects unless the inputs from `first` on are constants.
Objection unless_constant_from(const Graph& graph, const Node& node, size_t first, std::string_view what);

// One for each file of this folder.
Recipes arithmetic_recipes();
Recipes custom_recipes();
Recipes indexing_recipes();
Recipes line_recipes();
Recipes movement_recipes();
Recipes product_recipes();
Recipes recurrent_recipes();
Recipes resampling_recipes();

/// y = epilogue(a x b) for each group. a is [groups, rows, terms], y and the addends are [groups, rows, columns], and b
/// is [groups, terms, columns], where its groups may have any number of axes.
void emit_matrix_product(Lowering& l, const View& a, const View& b, Epilogue epilogue, const View& y);

}  // namespace brink::gpu
