#include "formats/common/import/import.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "formats/common/import/builtin_body.h"
#include "formats/common/import/source_index.h"
#include "formats/common/offload/cutter.h"
#include "formats/common/offload/pieces.h"
#include "graph/copier.h"
#include "graph/liveness.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"
#include "ops/elementwise/cast.h"

namespace brink::formats {
namespace {

using Kind = SourceIndex::Definition::Kind;

/// A place whose value the user supplies: a model input, or a cut.
struct Entry {
  const InputChoice* choice;
  Place place;
  std::string name;
  bool is_cut = false;
  /// The graph's input, unless it is frozen; and what the model reads, which differs if the type was changed.
  ValueId port = {};
  ValueId value = {};
  /// Whether a node that the outputs need has read it, if only to learn a constant.
  bool is_read = false;
};

/// The sizes of a new input are free: they are no longer tied to those of the inputs before the cut.
Shape with_own_symbols(const Shape& shape) {
  if (!shape.is_ranked()) return shape;
  Dims dims = shape.dims();
  for (Dim& dim : dims) {
    if (!dim.is_known()) dim = Dim::unknown();
  }
  return dims;
}

Tensor frozen_tensor(const std::string& name, const TensorType& type, const std::vector<double>& values) {
  const int64_t count = std::ssize(values);
  Ints sizes = count == 1 ? Ints{} : Ints{count};
  if (type.shape.is_ranked()) {
    sizes.clear();
    for (const Dim& dim : type.shape.dims()) sizes.push_back(dim.known().value_or(type.shape.rank() == 1 ? count : 1));
  }
  if (product(sizes) != count) {
    throw InvalidArgument("'{}' is {}, but {} values are given for it", name, type, count);
  }
  Tensor frozen = from_reals(type.element, std::move(sizes), values);
  for (int64_t i = 0; i < count; ++i) {
    const double held = real_at(frozen, i);
    if (is_float(type.element) ? std::isfinite(held) == std::isfinite(values[i]) : held == values[i]) continue;
    throw InvalidArgument("'{}' is {}, which cannot hold {}\n  hint: give a value of that type", name, type, values[i]);
  }
  return frozen;
}

/// A translator leaves opaque nodes of its own where it imports a subgraph or a function.
bool holds_opaque(const Op& op) {
  const std::vector<const Graph*> bodies = ops::bodies_of(op);
  return op.is<ops::Opaque>() || std::any_of(bodies.begin(), bodies.end(),
                                             [](const Graph* body) { return !ops::unsupported_nodes(*body).empty(); });
}

class Importer final : private ImportSite {
 public:
  Importer(const SourceGraph& source, Translator& translator, const ReadOptions& options)
      : source_(source),
        translator_(translator),
        options_(options),
        custom_(options.custom),
        index_(source),
        builder_(graph_) {
    choose_outputs(options.outputs);
    for (const InputChoice& choice : options.inputs) choose_input(choice);
    is_cut_ = !options.outputs.empty() ||
              std::any_of(entries_.begin(), entries_.end(), [](const Entry& entry) { return entry.is_cut; });
  }

  Graph run() {
    graph_.info.name = source_.name;
    add_inputs();
    const std::vector<size_t> needed = schedule(false);
    std::vector<bool> is_needed(source_.nodes.size());
    for (const size_t node : needed) {
      is_needed[node] = true;
      graph_.info.source_nodes.push_back(index_.origin(node));
      read_.insert(source_.nodes[node].inputs.begin(), source_.nodes[node].inputs.end());
    }
    for (const auto& [name, tensor] : outputs_) read_.insert(tensor);
    const std::vector<size_t> order = is_cut_ ? schedule_through_cuts(needed) : needed;
    if (options_.offload != nullptr) {
      import_with_pieces({source_, index_, translator_, options_, builder_, order, is_needed, outputs_}, *this);
    } else {
      for (const size_t node : order) import_node(node, is_needed[node], {});
    }

    for (const auto& [name, tensor] : outputs_) {
      const ValueId value = read({tensor});
      if (!value) throw InvalidModel("the output '{}' is on a branch that never runs", name);
      graph_.add_output(name, value);
    }
    return is_cut_ ? pruned() : std::move(graph_);
  }

 private:
  void choose_outputs(const std::vector<std::string>& names) {
    auto wanted = names.empty() ? source_.outputs : decltype(outputs_){};
    for (const std::string& name : names) {
      const auto declared = std::find_if(source_.outputs.begin(), source_.outputs.end(),
                                         [&](const auto& output) { return output.first == name; });
      const std::string tensor = declared == source_.outputs.end() ? index_.output_tensor(name) : declared->second;
      // A port only says where to cut; the output goes by the tensor's name.
      const bool has_port = declared == source_.outputs.end() && name.find(':') != std::string::npos;
      wanted.emplace_back(has_port ? tensor : name, tensor);
    }
    std::unordered_map<std::string_view, std::string_view> seen;
    for (const auto& output : wanted) {
      const auto [earlier, is_new] = seen.emplace(output.first, output.second);
      if (earlier->second != output.second) throw InvalidModel("two outputs are named '{}'", output.first);
      if (is_new) outputs_.push_back(output);
    }
  }

  void choose_input(const InputChoice& choice) {
    if (choice.name.empty() && source_.inputs.size() != 1) {
      std::vector<std::string> names;
      for (const auto& input : source_.inputs) names.push_back(input.first);
      throw InvalidArgument("the model has {} inputs ({})\n  hint: say which one is meant with --input NAME",
                            names.size(), quoted_list(names));
    }
    Place place = choice.name.empty() ? Place{source_.inputs[0].first} : index_.input_place(choice.name);
    if (find_entry(place) != nullptr) throw InvalidArgument("the input '{}' is given twice", place.tensor);
    if (place.reading && count_readings(place.tensor) == 1) place.reading.reset();
    const bool is_cut = place.reading || !index_.is(place.tensor, Kind::input);
    // While others still read the tensor, its name is taken.
    std::string name = place.reading ? choice.name : place.tensor;
    entries_.push_back({&choice, std::move(place), std::move(name), is_cut});
  }

  int64_t count_readings(const std::string& tensor) const {
    int64_t count = std::count_if(outputs_.begin(), outputs_.end(), [&](const auto& o) { return o.second == tensor; });
    for (const SourceNode& node : source_.nodes) count += std::count(node.inputs.begin(), node.inputs.end(), tensor);
    return count;
  }

  Entry* find_entry(const Place& place) {
    for (const bool exact : {true, false}) {
      for (Entry& entry : entries_) {
        if (entry.place.tensor == place.tensor && (exact ? entry.place == place : !entry.place.reading)) return &entry;
      }
    }
    return nullptr;
  }

  void add_inputs() {
    for (Entry& entry : entries_) {
      if (!entry.is_cut) open(entry, source_.inputs[index_.find(entry.place.tensor)->index].second);
    }
    for (const auto& [name, type] : source_.inputs) {
      if (find_entry({name}) == nullptr) values_[name] = graph_.add_input(name, type);
    }
  }

  void open(Entry& entry, const std::optional<TensorType>& original) {
    const InputChoice& choice = *entry.choice;
    TensorType type = original.value_or(TensorType{.element = choice.element.value_or(ElementType::f32)});
    if (choice.shape) type.shape = *choice.shape;
    if (choice.frozen) {
      entry.value = graph_.add_constant(frozen_tensor(entry.name, type, *choice.frozen));
      graph_.add_name(entry.value, {entry.name});
    } else if (choice.element.value_or(type.element) == type.element) {
      entry.value = entry.port = graph_.add_input(entry.name, type);
    } else {
      entry.port = graph_.add_input(entry.name, {*choice.element, type.shape});
      entry.value = graph_.add_node(ops::Cast{type.element}, {entry.port}).outputs[0];
    }
    graph_.set_quantization(entry.value, type.quantization);
  }

  std::optional<TensorType> type_before_cut(const std::string& tensor) {
    const auto declared = translator_.declared_type(tensor);
    const bool is_imported = values_.contains(tensor) || index_.is(tensor, Kind::constant);
    const ValueId value = is_imported && !guessed_.contains(tensor) ? value_of(tensor) : ValueId{};
    if (!value || (declared && !graph_.shape(value).is_ranked())) return declared;
    TensorType type = graph_.fact(value).type;
    type.shape = with_own_symbols(type.shape);
    return type;
  }

  ValueId value_of(const std::string& tensor) {
    if (const auto found = values_.find(tensor); found != values_.end()) return found->second;
    const ValueId value = graph_.add_constant(translator_.constant(tensor));
    graph_.add_name(value, {tensor});
    return values_[tensor] = value;
  }

  ValueId read(const Place& place) {
    if (place.tensor.empty()) return {};
    Entry* entry = find_entry(place);
    if (entry == nullptr) return value_of(place.tensor);
    if (!entry->value) open(*entry, type_before_cut(place.tensor));
    return entry->value;
  }

  Place reading(size_t node, size_t port) const { return {source_.nodes[node].inputs[port], std::pair(node, port)}; }

  /// The node that must run before `place` is read, if any.
  std::optional<size_t> dependency(const Place& place, bool through_cuts) {
    if (place.tensor.empty() || (!through_cuts && find_entry(place) != nullptr)) return std::nullopt;
    const SourceIndex::Definition* definition = index_.find(place.tensor);
    if (definition != nullptr) return definition->kind == Kind::node ? std::optional(definition->index) : std::nullopt;
    if (!place.reading) throw InvalidModel("nothing in the model computes the output '{}'", place.tensor);
    throw InvalidModel("{} reads '{}', which nothing in the model defines",
                       describe(index_.origin(place.reading->first)), place.tensor);
  }

  /// Walks depth first from each of `roots`, and lists every node after the ones that it reads.
  std::vector<size_t> in_dependency_order(const std::vector<size_t>& roots, bool through_cuts) {
    enum class Mark : std::uint8_t { unseen, open, done };
    std::vector<Mark> marks(source_.nodes.size(), Mark::unseen);
    std::vector<size_t> order;
    std::vector<std::pair<size_t, size_t>> path;
    const auto enter = [&](size_t node) {
      if (marks[node] == Mark::open) throw InvalidModel("{} depends on its own result", describe(index_.origin(node)));
      if (marks[node] == Mark::done) return;
      marks[node] = Mark::open;
      path.emplace_back(node, 0);
    };
    for (const size_t root : roots) {
      enter(root);
      while (!path.empty()) {
        const size_t node = path.back().first;
        const size_t port = path.back().second++;
        if (port == source_.nodes[node].inputs.size()) {
          marks[node] = Mark::done;
          order.push_back(node);
          path.pop_back();
        } else if (const auto next = dependency(reading(node, port), through_cuts)) {
          enter(*next);
        }
      }
    }
    return order;
  }

  std::vector<size_t> schedule(bool through_cuts) {
    std::vector<size_t> roots = source_.effects;
    for (const auto& [name, tensor] : outputs_) {
      if (const auto node = dependency({tensor}, through_cuts)) roots.push_back(*node);
    }
    // Walking again from every needed node keeps the file's own order wherever that is a valid one.
    std::vector<size_t> needed = in_dependency_order(roots, through_cuts);
    std::sort(needed.begin(), needed.end());
    return in_dependency_order(needed, through_cuts);
  }

  /// What lies before a cut is imported only to learn the cut's type, so it is allowed to be broken.
  std::vector<size_t> schedule_through_cuts(const std::vector<size_t>& needed) {
    try {
      return schedule(true);
    } catch (const Error&) {
      return needed;
    }
  }

  /// The shape that the file gives a tensor, whatever the user has chosen.
  std::optional<Shape> stated_shape(const std::string& tensor) const {
    if (index_.is(tensor, Kind::input)) return source_.inputs[index_.find(tensor)->index].second.shape;
    const auto declared = translator_.declared_type(tensor);
    return declared && declared->shape.is_ranked() ? std::optional(declared->shape) : std::nullopt;
  }

  /// Whether the user has changed a size that the file fixes, so that the shapes in the file may no longer hold.
  bool contradicts_file() const {
    return std::any_of(entries_.begin(), entries_.end(), [&](const Entry& entry) {
      const auto stated = stated_shape(entry.place.tensor);
      return entry.choice->shape && (!stated || !compatible(*stated, *entry.choice->shape));
    });
  }

  /// `shape` with the sizes that the user has chosen in place of those that the file names.
  Shape with_chosen_sizes(const Shape& shape) const {
    if (!shape.is_ranked()) return shape;
    Dims dims = shape.dims();
    for (const Entry& entry : entries_) {
      const auto stated = stated_shape(entry.place.tensor);
      if (!entry.choice->shape || !stated || !stated->is_ranked()) continue;
      for (size_t axis = 0; axis < stated->rank(); ++axis) {
        const std::string name = to_string((*stated)[axis]);
        for (size_t i = 0; i < dims.size(); ++i) {
          const bool is_same = to_string(dims[i]) == name && (name != "?" || (i == 0 && axis == 0));
          if (!dims[i].is_known() && is_same) dims[i] = (*entry.choice->shape)[axis];
        }
      }
    }
    return dims;
  }

  ops::DeclaredTypes declared_types(const SourceNode& node, const ValueIds& inputs) const {
    const bool is_outdated = contradicts_file();
    bool has_actual_shapes = false;
    ops::DeclaredTypes declared;
    for (size_t i = 0; i < inputs.size(); ++i) {
      std::optional<Shape> shape = inputs[i] ? stated_shape(node.inputs[i]) : Shape::unranked();
      const bool is_constant = inputs[i] && index_.is(node.inputs[i], Kind::constant);
      has_actual_shapes = has_actual_shapes || (!shape && !is_constant && !is_outdated);
      if (is_constant || (!shape && !is_outdated)) shape = graph_.shape(inputs[i]);
      declared.inputs.push_back(std::move(shape));
    }
    for (const std::string& name : node.outputs) {
      std::optional<TensorType>& type = declared.outputs.emplace_back(translator_.declared_type(name));
      if (type && has_actual_shapes) type->shape = with_chosen_sizes(type->shape);
    }
    return declared;
  }

  /// Nothing unless the user has code for the node.
  std::optional<ValueIds> translate_custom(size_t node, const ValueIds& inputs) {
    if (custom_ == nullptr || !custom_->mentions(source_.nodes[node].origin.op)) return std::nullopt;
    ops::Custom op{translator_.source_operator(node), declared_types(source_.nodes[node], inputs)};
    if (op.source) custom_->bind(index_.origin(node).name, op);
    if (op.host) return translator_.emit_custom(node, builder_, op, inputs);
    if (!op.gpu) return std::nullopt;
    try {
      const size_t first = graph_.nodes().size();
      ValueIds outputs = translator_.translate(node, builder_, inputs);
      while (!outputs.empty() && !outputs.back()) outputs.pop_back();
      // Arithmetic on sizes and constants is done before any device sees the model.
      const auto is_folded = [&](ValueId id) { return !id || graph_.constant(id) || graph_.fact(id).symbolic; };
      if (outputs.empty() || std::ranges::any_of(outputs, is_folded)) return outputs;
      keep_builtin(op, graph_, first, inputs, outputs);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unsupported) throw;
    }
    return translator_.emit_custom(node, builder_, op, inputs);
  }

  ValueIds translate(size_t node, const ValueIds& inputs) {
    std::optional<ValueIds> custom = import_stored_piece(source_, node, translator_, options_, builder_, inputs);
    if (!custom) custom = translate_custom(node, inputs);
    ValueIds outputs = custom ? std::move(*custom) : translator_.translate(node, builder_, inputs);
    const auto& names = source_.nodes[node].outputs;
    for (size_t i = outputs.size(); i < names.size(); ++i) {
      if (!names[i].empty() && read_.contains(names[i])) throw Unsupported("brink does not compute its output {}", i);
    }
    outputs.resize(names.size());
    return outputs;
  }

  bool is_supplied(const Place& place) override { return find_entry(place) != nullptr; }

  std::pair<ValueId, bool> operand(const Place& place) override {
    Entry* entry = find_entry(place);
    if (entry != nullptr) entry->is_read = true;
    return {read(place), entry == nullptr && guessed_.contains(place.tensor)};
  }

  void define(const std::string& tensor, ValueId value, bool is_guessed) override {
    values_[tensor] = value;
    // A reader's made-up tensors start with '^'. The user's model has no such name.
    if (value && !tensor.starts_with('^')) graph_.add_name(value, {tensor});
    if (is_guessed) guessed_.insert(tensor);
  }

  void import_node(size_t node, bool is_needed, std::string_view remark) override {
    const SourceNode& source = source_.nodes[node];
    const Origin origin = index_.origin(node);
    builder_.set_origins({origin});
    ValueIds inputs;
    ValueIds outputs;
    bool guessed = false;
    try {
      for (size_t port = 0; port < source.inputs.size(); ++port) {
        const Place place = reading(node, port);
        guessed = guessed || (guessed_.contains(place.tensor) && find_entry(place) == nullptr);
        inputs.push_back(read(place));
        if (Entry* entry = is_needed ? find_entry(place) : nullptr) entry->is_read = true;
      }
      const size_t first_new = graph_.nodes().size();
      outputs = translate(node, inputs);
      for (size_t i = first_new; i < graph_.nodes().size(); ++i)
        guessed = guessed || holds_opaque(graph_.nodes()[i].op);
    } catch (const Error& error) {
      const std::string context = describe(origin) + ": ";
      std::string_view reason = error.what();
      if (reason.starts_with(context)) reason.remove_prefix(context.size());
      if (error.kind() != Error::Kind::unsupported && is_needed && !guessed) {
        throw Error(error.kind(), context + std::string(reason));
      }
      const bool blocked = guessed && !reason.starts_with(kNoSuchOperator);
      ops::Opaque opaque{.type = origin.op, .reason = std::string(reason).append(remark), .blocked = blocked};
      guessed = !declare_outputs(source, inputs, opaque.outputs);
      outputs = builder_.emit_all(std::move(opaque), inputs);
    }
    for (size_t i = 0; i < source.outputs.size(); ++i) {
      if (!source.outputs[i].empty()) define(source.outputs[i], outputs[i], guessed);
    }
  }

  /// Returns whether the file declares them all.
  bool declare_outputs(const SourceNode& node, const ValueIds& inputs, std::vector<TensorType>& types) const {
    const TensorType guess{.element = !inputs.empty() && inputs[0] ? graph_.element(inputs[0]) : ElementType::f32};
    bool all_declared = true;
    for (const std::string& name : node.outputs) {
      const auto declared = translator_.declared_type(name);
      all_declared = all_declared && declared && declared->shape.is_ranked();
      types.push_back(declared.value_or(guess));
    }
    return all_declared;
  }

  /// The graph less everything that the cuts left behind, with the chosen inputs first.
  Graph pruned() const {
    const std::vector<bool> live = live_values(graph_);
    const auto is_live = [&](ValueId value) { return value && live[value.index]; };
    Graph result;
    result.info = graph_.info;
    Copier copy(graph_, result);
    for (const Entry& entry : entries_) {
      const bool is_used = is_live(entry.value) || (entry.choice->frozen && entry.is_read);
      if (entry.is_cut && !is_used) {
        throw InvalidArgument("no output depends on '{}'\n  hint: leave it out of --input, or choose other outputs",
                              entry.name);
      }
      if (entry.port) copy.bind(entry.port, result.add_input(entry.name, graph_.fact(entry.port).type));
    }
    for (const Port& port : graph_.inputs()) {
      if (!is_live(port.value) || copy.is_bound(port.value)) continue;
      copy.bind(port.value, result.add_input(port.name, graph_.fact(port.value).type));
    }
    for (const State& state : graph_.states()) {
      if (is_live(state.read)) copy.bind(state.read, result.add_state(state.name, state.initial));
    }
    for (const Node& node : graph_.nodes()) {
      if (std::any_of(node.outputs.begin(), node.outputs.end(), is_live)) copy.copy(node);
    }
    for (const Port& port : graph_.outputs()) result.add_output(port.name, copy(port.value));
    for (const State& state : graph_.states()) {
      if (is_live(state.read)) result.write_state(copy(state.read), copy(state.write));
    }
    return result;
  }

  const SourceGraph& source_;
  Translator& translator_;
  const ReadOptions& options_;
  const ops::CustomCatalog* custom_;
  SourceIndex index_;
  Graph graph_;
  Builder builder_;
  std::vector<Entry> entries_;
  std::vector<std::pair<std::string, std::string>> outputs_;
  bool is_cut_ = false;
  std::unordered_map<std::string, ValueId> values_;
  /// The tensors that a needed node or an output reads.
  std::unordered_set<std::string_view> read_;
  /// The tensors whose types rest on a guess about an opaque node.
  std::unordered_set<std::string_view> guessed_;
};

}  // namespace

ValueIds Translator::emit_custom(size_t, Builder& builder, const ops::Custom& op, const ValueIds& inputs) {
  return builder.emit_all(op, inputs);
}

std::unique_ptr<Cutter> Translator::cutter() { return nullptr; }

Graph import_graph(const SourceGraph& source, Translator& translator, const ReadOptions& options) {
  if (source.nodes.size() > limits::kNodes) {
    throw Unsupported("the model is past the limit of {} nodes", limits::kNodes);
  }
  return Importer(source, translator, options).run();
}

}  // namespace brink::formats
