#include "formats/common/tf_ops/tf_ops.h"

#include "base/errors.h"

namespace brink::formats::tf_ops {

ValueId Call::operator[](size_t index) const {
  if (!optional(index)) throw InvalidModel("input {} is missing", index);
  return inputs[index];
}

Translation find_in(Table table, std::string_view name) {
  for (const Entry& entry : table) {
    for (std::string_view rest = entry.names; !rest.empty();) {
      const size_t length = std::min(rest.find(' '), rest.size());
      if (rest.substr(0, length) == name) return entry.translate;
      rest.remove_prefix(std::min(length + 1, rest.size()));
    }
  }
  return nullptr;
}

std::array<Table, 6> common_tables() {
  return {math_ops(), array_ops(), indexing_ops(), image_ops(), detection_ops(), random_ops()};
}

std::vector<std::string> names_in(Table table) {
  std::vector<std::string> names;
  for (const Entry& entry : table) {
    for (std::string& name : split(entry.names, ' ')) names.push_back(std::move(name));
  }
  return names;
}

Translation find_translation(std::string_view name) {
  for (const Table table : common_tables()) {
    if (const Translation translation = find_in(table, name)) return translation;
  }
  return nullptr;
}

}  // namespace brink::formats::tf_ops
