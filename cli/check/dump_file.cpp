#include "check/dump_file.h"

#include "base/errors.h"
#include "base/files/mapped_file.h"
#include "data/npz.h"

namespace brink::cli {

Dump read_dump(const std::string& path) {
  const MappedFile file = MappedFile::open(path);
  Dump dump;
  std::string context = path;
  try {
    if (!file.bytes().starts_with(kZipMagic)) throw InvalidArgument("a dump is an .npz file, and this is not");
    for (const NpzEntry& entry : npz_entries(file)) {
      context = format("{}: array '{}'", path, entry.key);
      dump[entry.key] = read_array(entry);
    }
  } catch (const Error& error) {
    throw with_context(error, context);
  }
  return dump;
}

void write_dump(const std::string& path, const Dump& dump) {
  OutputFile file(path);
  std::vector<std::pair<std::string, LongOutput>> arrays;
  for (const auto& [key, tensor] : dump) arrays.emplace_back(key, LongOutput::of(tensor));
  write_npz(file, arrays);
  file.commit();
}

}  // namespace brink::cli
