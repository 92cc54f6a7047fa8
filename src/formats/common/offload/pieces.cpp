// A piece is a group of chosen neighbours that their framework runs in one call. It starts as a draft, which the
// format's Cutter describes and the Offloader makes into a model. Only then are the types at its edges known. An input
// that brink cannot hold, such as a string, makes the draft borrow the node that computes it; such an output forces its
// readers to be offloaded in the next reading of the file. The draft is made again until its edges are plain tensors.
#include "formats/common/offload/pieces.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/errors.h"
#include "formats/common/offload/cutter.h"
#include "formats/common/offload/grouping.h"
#include "graph/operators/opaque.h"

namespace brink::formats {
namespace {

using Role = Cutter::Role;
/// Places in NodeOrder::nodes.
using Positions = std::set<size_t>;

/// A piece that is being made. Besides its own nodes it borrows copies of earlier ones: those that make its constants,
/// and those that make a tensor that cannot pass through brink, such as a string.
struct Draft {
  Positions own;
  Positions all;
  Cut cut = {};
  ValueIds operands = {};
  bool is_guessed = false;
  /// It is on a branch that never runs.
  bool is_dead = false;
  /// The next reading of the file makes it larger.
  bool will_grow = false;
};

class PieceImporter {
 public:
  PieceImporter(const ImportContext& context, const NodeOrder& order, NodeImporter& importer, Cutter& cutter)
      : context_(context),
        order_(order),
        importer_(importer),
        cutter_(cutter),
        offloader_(*context.options.offloader),
        is_constant_(order.nodes.size()) {
    for (size_t position = 0; position < order.nodes.size(); ++position) position_of_[order.nodes[position]] = position;
    for (const auto& [name, tensor] : context.boundary.outputs()) results_.insert(tensor);
  }

  void run() {
    choose();
    for (const std::vector<size_t>& group : group_neighbours(vertices_)) {
      if (vertices_[group.front()].is_chosen) {
        import_piece({group.begin(), group.end()});
      } else {
        import_other(group.front());
      }
    }
  }

 private:
  const SourceNode& node_at(size_t position) const { return context_.source.nodes[order_.nodes[position]]; }
  Origin origin_at(size_t position) const { return context_.index.origin(order_.nodes[position]); }
  Role role_at(size_t position) const { return cutter_.role(order_.nodes[position]); }
  bool is_needed(size_t position) const { return order_.is_needed[order_.nodes[position]]; }

  /// Less those that are left out.
  std::vector<Place> readings_at(size_t position) const {
    const std::vector<std::string>& inputs = node_at(position).inputs;
    std::vector<Place> places;
    for (size_t port = 0; port < inputs.size(); ++port) {
      if (!inputs[port].empty()) places.push_back(context_.index.reading(order_.nodes[position], port));
    }
    return places;
  }

  std::optional<size_t> maker_of(const std::string& tensor) const {
    if (!context_.index.is(tensor, Definition::Kind::node)) return std::nullopt;
    const auto found = position_of_.find(context_.index.find(tensor)->index);
    return found == position_of_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<size_t> maker_of(const Place& place) const {
    return context_.boundary.supplies(place) ? std::nullopt : maker_of(place.tensor);
  }

  bool is_copied_constant(const Place& place) const {
    return context_.index.is(place.tensor, Definition::Kind::constant) && !context_.boundary.supplies(place) &&
           cutter_.can_copy(place.tensor);
  }

  void choose() {
    Origins origins;
    for (size_t position = 0; position < order_.nodes.size(); ++position) origins.push_back(origin_at(position));
    offloader_.meet(origins);
    for (size_t position = 0; position < origins.size(); ++position) {
      Vertex& vertex = vertices_.emplace_back();
      for (const Place& place : readings_at(position)) {
        const std::optional<size_t> maker = maker_of(place.tensor);
        if (!maker || *maker >= position) continue;
        const bool is_cut = context_.boundary.supplies(place);
        (is_cut ? vertex.follows : vertex.reads).push_back(*maker);
        if (!is_cut && is_needed(position)) readers_.emplace(node_at(position).inputs[place.reading->second], position);
      }
      if (!is_needed(position)) continue;
      const bool is_forced = offloader_.is_forced(origins[position], context_.options.is_body);
      const Role role = role_at(position);
      vertex.is_chosen =
          (role == Role::movable && offloader_.chooses(origins[position])) || (is_forced && role != Role::fixed);
      if (is_forced && role == Role::fixed) count_failure();
    }
  }

  void count_failure() {
    if (context_.options.is_body) ++offloader_.failures_in_bodies;
  }

  void import_other(size_t position) {
    const auto& emitted = context_.builder.graph().nodes();
    const auto first_new = std::ssize(emitted);
    const size_t failures = offloader_.failures_in_bodies;
    const bool was_tried =
        role_at(position) == Role::fixed && offloader_.is_forced(origin_at(position), context_.options.is_body);
    importer_.import_node(order_.nodes[position], was_tried ? "; it cannot be offloaded" : "");
    if (offloader_.failures_in_bodies > failures && is_needed(position)) offloader_.force(origin_at(position));

    const auto is_custom = [](const Node& node) { return node.op.is<ops::Custom>(); };
    const auto reads_constant = [&](const Place& place) {
      const std::optional<size_t> maker = maker_of(place);
      return maker ? is_constant_[*maker] : is_copied_constant(place);
    };
    is_constant_[position] = role_at(position) != Role::fixed &&
                             std::none_of(emitted.begin() + first_new, emitted.end(), is_custom) &&
                             std::ranges::all_of(readings_at(position), reads_constant);
  }

  void import_piece(const Positions& own) {
    Draft draft{own, own};
    for (const size_t position : own) {
      for (const std::string& tensor : node_at(position).outputs) {
        if (is_read_outside(tensor, own)) draft.cut.outputs.push_back(tensor);
      }
    }
    const std::vector<std::string> outputs = draft.cut.outputs;
    ValueIds values;
    try {
      values = emit(draft);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unsupported) throw;
      draft.cut.outputs = outputs;
      values = emit_opaque(draft, error);
    }

    for (const size_t position : own) {
      for (const std::string& tensor : node_at(position).outputs) {
        if (tensor.empty()) continue;
        const auto output =
            static_cast<size_t>(std::ranges::find(draft.cut.outputs, tensor) - draft.cut.outputs.begin());
        if (output >= values.size() && !draft.is_dead) kept_inside_.insert(tensor);
        importer_.define(tensor, output < values.size() ? values[output] : ValueId{}, draft.is_guessed);
      }
    }
  }

  bool is_read_outside(const std::string& tensor, const Positions& piece) const {
    const auto [first, last] = readers_.equal_range(tensor);
    return results_.contains(tensor) ||
           std::any_of(first, last, [&](const auto& reader) { return !piece.contains(reader.second); });
  }

  /// Returns the values of draft.cut.outputs, from which it takes those that only other pieces can hold.
  ValueIds emit(Draft& draft) {
    while (!draft.cut.outputs.empty()) {
      borrow_makers(draft);
      find_inputs(draft);
      if (draft.is_dead) return {};
      const Origins origins = origins_of(draft);
      const auto made =
          offloader_.make(cutter_.framework(), cutter_.excerpt(draft.cut), draft.cut.input_types, origins);
      const bool has_grown = borrow_foreign_inputs(draft, made.foreign_inputs);
      if (drop_foreign_outputs(draft, made.foreign_outputs) || has_grown) continue;

      cutter_.enter({origins.front(), draft.cut.inputs, draft.cut.outputs}, context_.builder.graph());
      context_.builder.set_origins(origins);
      return context_.builder.emit_all(made.op, draft.operands);
    }
    return {};
  }

  Origins origins_of(const Draft& draft) const {
    Origins origins;
    for (const size_t position : draft.all) {
      if (!is_constant_[position]) origins.push_back(origin_at(position));
    }
    return origins;
  }

  /// Borrows what makes the constants that it reads, and the tensors for which brink has no value.
  void borrow_makers(Draft& draft) {
    for (std::vector<size_t> pending(draft.all.begin(), draft.all.end()); !pending.empty();) {
      const size_t reader = pending.back();
      pending.pop_back();
      for (const Place& place : readings_at(reader)) {
        const std::optional<size_t> maker = maker_of(place);
        if (!maker || draft.all.contains(*maker)) continue;
        const bool lacks_value =
            kept_inside_.contains(place.tensor) || (!cutter_.has_dead_branches() && !importer_.operand(place).first);
        if (!lacks_value && !is_constant_[*maker]) continue;
        borrow(draft, place.tensor, "no tensor");
        pending.push_back(*maker);
      }
    }
  }

  /// `kind` is what the tensor is, for the message.
  void borrow(Draft& draft, const std::string& tensor, std::string_view kind) const {
    const std::optional<size_t> maker = maker_of(tensor);
    if (!maker || role_at(*maker) == Role::fixed || !draft.all.insert(*maker).second) {
      throw Unsupported("it cannot be offloaded, since its input '{}' is {} and cannot pass through brink", tensor,
                        kind);
    }
  }

  void find_inputs(Draft& draft) {
    Cut& cut = draft.cut = {.outputs = draft.cut.outputs};
    draft.operands.clear();
    draft.is_guessed = false;
    std::unordered_set<std::string> constants;
    for (const size_t position : draft.all) {
      cut.nodes.push_back(order_.nodes[position]);
      for (const Place& place : readings_at(position)) {
        const std::optional<size_t> maker = maker_of(place);
        if (is_copied_constant(place)) {
          if (constants.insert(place.tensor).second) cut.constants.push_back(place.tensor);
        } else if (!maker || !draft.all.contains(*maker)) {
          add_input(draft, place);
        }
      }
    }
    for (const std::string& input : cut.inputs) {
      const std::optional<size_t> maker = maker_of(input);
      if (constants.contains(input) || (maker && draft.all.contains(*maker))) refuse_half_cut(input);
    }
  }

  void add_input(Draft& draft, const Place& place) {
    const auto [value, is_guessed] = importer_.operand(place);
    draft.is_guessed = draft.is_guessed || is_guessed;
    draft.is_dead = draft.is_dead || !value;
    if (!value) return;
    std::vector<std::string>& inputs = draft.cut.inputs;
    if (const auto same = std::ranges::find(inputs, place.tensor); same != inputs.end()) {
      if (draft.operands[same - inputs.begin()] != value) refuse_half_cut(place.tensor);
      return;
    }
    inputs.push_back(place.tensor);
    draft.cut.input_types.push_back(context_.builder.fact(value).type);
    draft.operands.push_back(value);
  }

  [[noreturn]] static void refuse_half_cut(const std::string& tensor) {
    throw Unsupported("its piece would read '{}' both as an input and as the model makes it", tensor);
  }

  /// Returns whether there were any.
  bool borrow_foreign_inputs(Draft& draft, const std::vector<std::string>& types) const {
    const Positions before = draft.all;
    for (size_t i = 0; i < types.size(); ++i) {
      const std::optional<size_t> maker = maker_of(draft.cut.inputs.at(i));
      const bool is_just_borrowed = maker && draft.all.contains(*maker) && !before.contains(*maker);
      if (!types[i].empty() && !is_just_borrowed) borrow(draft, draft.cut.inputs[i], "of the type " + types[i]);
    }
    return draft.all.size() > before.size();
  }

  /// Returns whether there were any. Whatever reads one has to be offloaded too.
  bool drop_foreign_outputs(Draft& draft, const std::vector<std::string>& types) {
    std::vector<std::string> outputs;
    for (size_t i = 0; i < draft.cut.outputs.size(); ++i) {
      const std::string& tensor = draft.cut.outputs[i];
      if (types.at(i).empty()) {
        outputs.push_back(tensor);
        continue;
      }
      bool is_stuck = results_.contains(tensor);
      for (auto [reader, last] = readers_.equal_range(tensor); reader != last; ++reader) {
        if (vertices_[reader->second].is_chosen) continue;
        const bool can_move = role_at(reader->second) == Role::movable;
        if (can_move) offloader_.force(origin_at(reader->second));
        (can_move ? draft.will_grow : is_stuck) = true;
      }
      if (is_stuck) {
        draft.will_grow = false;
        throw Unsupported("{} can run it, but its result '{}' is of the type {}, which brink lacks",
                          cutter_.framework().name, tensor, types[i]);
      }
    }
    if (draft.will_grow) throw Unsupported("its results cannot pass through brink");
    return std::exchange(draft.cut.outputs, outputs).size() > outputs.size();
  }

  ValueIds emit_opaque(Draft& draft, const Error& error) {
    std::string_view reason = error.what();
    Origins origins = origins_of(draft);
    if (const std::string prefix = describe(origins.front()) + ": "; reason.starts_with(prefix)) {
      reason.remove_prefix(prefix.size());
    }
    // The first origin is the one that is reported, so it should be the one that the framework speaks of.
    std::ranges::stable_sort(origins, std::greater(), [&](const Origin& origin) {
      return reason.find(origin.op) == std::string_view::npos ? 0 : origin.op.size();
    });
    ops::Opaque opaque{.type = origins.front().op,
                       .reason = std::string(reason),
                       .blocked = draft.is_guessed || draft.will_grow,
                       .remedies = Hint("{}", error).remedies};
    for (const std::string& tensor : draft.cut.outputs) {
      opaque.outputs.push_back(context_.translator.declared_type(tensor).value_or(TensorType{}));
    }
    if (!opaque.blocked) count_failure();
    draft.is_guessed = true;
    cutter_.enter({origins.front(), draft.cut.inputs, draft.cut.outputs}, context_.builder.graph());
    context_.builder.set_origins(std::move(origins));
    return context_.builder.emit_all(std::move(opaque), draft.operands);
  }

  const ImportContext& context_;
  const NodeOrder& order_;
  NodeImporter& importer_;
  Cutter& cutter_;
  Offloader& offloader_;
  std::unordered_map<size_t, size_t> position_of_;
  /// The tensors that are outputs of the graph.
  std::unordered_set<std::string_view> results_;
  /// The positions of the needed nodes that read each computed tensor.
  std::unordered_multimap<std::string_view, size_t> readers_;
  // By position.
  std::vector<Vertex> vertices_;
  /// It was imported as any node is, and depends only on constants that a piece can copy.
  std::vector<bool> is_constant_;
  /// The tensors of the pieces so far that have no value outside them.
  std::unordered_set<std::string_view> kept_inside_;
};

}  // namespace

void import_with_pieces(const ImportContext& context, const NodeOrder& order, NodeImporter& importer, Cutter& cutter) {
  PieceImporter(context, order, importer, cutter).run();
}

}  // namespace brink::formats
