#include "analysis/check/pairing.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/common/encoding/transposed_name.h"

namespace brink::checking {
namespace {

using Partners = std::vector<std::optional<size_t>>;

bool has_claim(const Topology::Unit& unit, const std::string& name) {
  return std::find(unit.claims.begin(), unit.claims.end(), name) != unit.claims.end();
}

/// For each tested unit. The later of two units gets a partner that both claim: a fused layer keeps the last name.
Partners pair_units(const Topology& tested, const Topology& reference) {
  std::map<std::string_view, std::vector<size_t>> claimants;
  for (size_t unit = reference.units.size(); unit-- > 0;) {
    for (const std::string& name : reference.units[unit].claims) claimants[name].push_back(unit);
  }
  Partners partners(tested.units.size());
  std::vector<bool> is_taken(reference.units.size());
  // First those that agree on their likeliest name, so that no weaker claim gets in their way. An input waits, since
  // the integers that it is quantised to tell more.
  for (const bool only_likeliest : {true, false}) {
    for (size_t unit = tested.units.size(); unit-- > 0;) {
      if (only_likeliest && tested.entries[tested.units[unit].result].origin.op.empty()) continue;
      const std::vector<std::string>& claims = tested.units[unit].claims;
      for (const std::string& name : claims) {
        for (const size_t other : claimants[name]) {
          if (partners[unit] || is_taken[other]) continue;
          if (only_likeliest && (name != claims.front() || name != reference.units[other].claims.front())) continue;
          partners[unit] = other;
          is_taken[other] = true;
        }
      }
    }
  }
  return partners;
}

/// The name for a pair: one that both have, if there is any. Quantisers derive the names of their tensors from the
/// source's, so among the members of a unit the shortest is taken.
std::optional<std::string> shared_name(const Topology& tested, const Topology::Unit& unit,
                                       const Topology::Unit& partner) {
  std::optional<std::tuple<bool, size_t, std::string>> best;
  for (const size_t member : unit.members) {
    for (std::string name : tested.entries[member].names) {
      const auto source = formats::parse_transposed_name(name);
      if (source && !has_claim(partner, name) && has_claim(partner, source->name)) name = source->name;
      const std::tuple rank{!has_claim(partner, name), name.size(), name};
      if (!best || rank < *best) best = rank;
      if (!std::get<0>(rank)) break;  // A value's later names are those of copies.
    }
  }
  return best ? std::optional(std::get<2>(*best)) : std::nullopt;
}

/// What the unit's name says about its layout, unless the partner's says the same.
Ints declared_permutation(const Topology::Unit& unit, const Topology::Unit& partner) {
  for (const std::string& name : unit.claims) {
    const auto source = formats::parse_transposed_name(name);
    if (source && has_claim(partner, source->name)) return has_claim(partner, name) ? Ints() : source->permutation;
  }
  return {};
}

/// For each tested unit. Other converters move the channels and keep the name. The shapes show that, except where all
/// sizes are equal; such a tensor is taken to be transposed like one of the nearest two whose shapes tell.
std::vector<Ints> guessed_permutations(const Topology& tested, const Topology& reference, const Partners& partners) {
  std::vector<Ints> permutations(partners.size());
  std::vector<size_t> undecided;
  Ints last;
  const auto settle = [&](const Ints& next) {
    for (const size_t unit : std::exchange(undecided, {})) permutations[unit] = next.empty() ? last : next;
    last = next;
  };
  for (size_t unit = 0; unit < partners.size(); ++unit) {
    if (!partners[unit]) continue;
    const Topology::Unit& partner = reference.units[*partners[unit]];
    const Topology::Entry& entry = tested.entries[tested.units[unit].result];
    const Ints& theirs = reference.entries[partner.result].shape;
    const bool is_declared = !declared_permutation(tested.units[unit], partner).empty() ||
                             !declared_permutation(partner, tested.units[unit]).empty();
    const auto is_this = [&](const auto& port) { return port.second == tested.units[unit].result; };
    const bool is_port = entry.origin.op.empty() || std::any_of(tested.outputs.begin(), tested.outputs.end(), is_this);
    if (entry.shape.size() != 4 || is_port || is_declared) continue;
    const std::optional<Ints> permutation = channel_permutation(entry.shape, theirs);
    if (permutation && entry.shape == theirs) {
      undecided.push_back(unit);
    } else {
      settle(permutation.value_or(Ints()));
    }
  }
  settle({});
  return permutations;
}

void name_unit(Naming& naming, const Topology& topology, const Topology::Unit& unit, const SharedName& shared) {
  for (const size_t member : unit.members) {
    for (const std::string& name : topology.entries[member].names) naming[{Key::Role::tensor, name}] = shared;
  }
}

/// For each of `ports`: by name, then as the same tensor, and then the only ones that are left on both sides, if
/// `are_strangers`.
Partners pair_ports(const Topology::Ports& ports, const Topology::Ports& others,
                    const std::function<bool(size_t, size_t)>& are_paired,
                    const std::function<bool(size_t, size_t)>& are_strangers) {
  Partners partners(ports.size());
  std::vector<bool> is_taken(others.size());
  const auto pair_where = [&](const std::function<bool(size_t, size_t)>& matches) {
    for (size_t i = 0; i < ports.size(); ++i) {
      for (size_t j = 0; j < others.size() && !partners[i]; ++j) {
        if (is_taken[j] || !matches(i, j)) continue;
        partners[i] = j;
        is_taken[j] = true;
      }
    }
  };
  pair_where([&](size_t i, size_t j) { return ports[i].first == others[j].first; });
  pair_where([&](size_t i, size_t j) { return are_paired(ports[i].second, others[j].second); });
  if (std::count(partners.begin(), partners.end(), std::nullopt) == 1 &&
      std::count(is_taken.begin(), is_taken.end(), false) == 1) {
    pair_where([&](size_t i, size_t j) { return are_strangers(ports[i].second, others[j].second); });
  }
  return partners;
}

std::string port_list(const Topology::Ports& ports) {
  std::vector<std::string> names;
  for (const auto& [name, entry] : ports) names.push_back(name);
  return names.empty() ? "none" : quoted_list(names);
}

}  // namespace

Pairing::Pairing(const Topology& tested, const Topology& reference) {
  const Partners partners = pair_units(tested, reference);
  const std::vector<Ints> guesses = guessed_permutations(tested, reference, partners);
  size_t computed = 0;
  for (size_t index = 0; index < partners.size(); ++index) {
    if (!partners[index]) continue;
    const Topology::Unit& unit = tested.units[index];
    const Topology::Unit& partner = reference.units[*partners[index]];
    const auto name = shared_name(tested, unit, partner);
    if (!name) continue;
    pairs[{Key::Role::tensor, *name}] = {unit.result, partner.result, unit.members.front()};
    name_unit(tested_names, tested, unit,
              {*name, guesses[index].empty() ? declared_permutation(unit, partner) : guesses[index]});
    name_unit(reference_names, reference, partner, {*name, declared_permutation(partner, unit)});
    computed += static_cast<size_t>(!tested.entries[unit.result].origin.op.empty());
  }
  const auto are_paired = [&](size_t ours, size_t theirs) {
    const auto unit = tested.entries[ours].unit;
    return unit && partners[*unit] && partners[*unit] == reference.entries[theirs].unit;
  };

  const auto always = [](size_t, size_t) { return true; };
  const auto are_paired_reversed = [&](size_t theirs, size_t ours) { return are_paired(ours, theirs); };
  for (const auto source : pair_ports(reference.inputs, tested.inputs, are_paired_reversed, always)) {
    if (!source) {
      throw InvalidArgument(
          "the reference has the inputs {}, and the tested model has {}\n  hint: give both the same inputs with {} or "
          "{}, or pair them with {}",
          port_list(reference.inputs), port_list(tested.inputs), Remedy::inputs, Remedy::state, Remedy::mapping);
    }
    input_sources.push_back(*source);
  }

  for (size_t i = 0; reference.has_nodes && i < tested.inputs.size(); ++i) {
    if (std::find(input_sources.begin(), input_sources.end(), i) != input_sources.end()) continue;
    warnings.push_back(
        format("the reference has no input '{}', so what depends on it differs", tested.inputs[i].first));
  }

  const auto pair_role = [&](Key::Role role, const Topology::Ports& ours, const Topology::Ports& theirs) {
    const bool is_output = role == Key::Role::output;
    // The output of a model that was cut is an inner tensor of the whole one, and not that one's output.
    const auto are_strangers = [&](size_t own, size_t other) {
      const auto unit = tested.entries[own].unit;
      const auto other_unit = reference.entries[other].unit;
      return is_output && !(unit && partners[*unit]) && !(other_unit && std::ranges::count(partners, other_unit) > 0);
    };
    const Partners found = pair_ports(ours, theirs, are_paired, are_strangers);
    for (size_t i = 0; i < ours.size(); ++i) {
      const auto& [name, entry] = ours[i];
      if (!found[i]) {
        const auto unit = tested.entries[entry].unit;
        if (unit && partners[*unit]) continue;  // It is compared as an inner tensor of the reference.
        warnings.push_back(format("the reference has nothing for {} '{}'", is_output ? "output" : "state", name));
        continue;
      }
      const auto& [other, other_entry] = theirs[*found[i]];
      if (other != name && !are_paired(entry, other_entry)) {
        warnings.push_back(format("output '{}' is compared with '{}', the only one that is left", name, other));
      }
      pairs[{role, name}] = {entry, other_entry, entry};
      tested_names[{role, name}] = {name};
      reference_names[{role, other}] = {name};
      ++computed;
    }
  };
  pair_role(Key::Role::output, tested.outputs, reference.outputs);
  pair_role(Key::Role::state, tested.states, reference.states);
  if (computed == 0) {
    throw InvalidArgument(
        "no tensor has the same name on both sides: the outputs are {}, and the reference's are {}\n  hint: pair the "
        "layers with mapping files, or pick one output of each",
        port_list(tested.outputs), port_list(reference.outputs));
  }
}

}  // namespace brink::checking
