#include "check/dump_file.h"

#include <array>

#include "base/errors.h"
#include "base/mapped_file.h"
#include "data/npy.h"
#include "data/zip.h"

namespace brink::cli {

Dump read_dump(const std::string& path) {
  const MappedFile file = MappedFile::open(path);
  Dump dump;
  std::string context = path;
  try {
    if (!file.bytes().starts_with(kZipMagic)) throw InvalidArgument("a dump is an .npz file, and this is not");
    for (const ZipEntry& entry : zip_entries(file.bytes())) {
      const std::string name = entry.name.substr(0, entry.name.size() - (entry.name.ends_with(".npy") ? 4 : 0));
      context = format("{}: array '{}'", path, name);
      dump[name] = read_npy(unpack(entry));
    }
  } catch (const Error& error) {
    throw with_context(error, context);
  }
  return dump;
}

void write_dump(const std::string& path, const Dump& dump) {
  OutputFile file(path);
  ZipWriter archive(file);
  for (const auto& [name, tensor] : dump) {
    const std::string header = npy_header(tensor);
    const std::array<std::string_view, 2> parts{header,
                                                {reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes()}};
    archive.add(name + ".npy", parts);
  }
  archive.finish();
  file.commit();
}

}  // namespace brink::cli
