#include "module.h"

#include "base/files/output_file.h"
#include "base/files/steady_reading.h"
#include "base/threads/thread_pool.h"
#include "brink/devices.h"
#include "brink/version.h"
#include "errors.h"

namespace brink::python {

nb::object py(const DeviceSetting& setting, Here) {
  return record("DeviceSetting", setting.key, setting.description, setting.aliases);
}

nb::object py(const DeviceInfo& device, Here) {
  return record("DeviceInfo", device.name, device.description, device.emulated, device.settings);
}

nb::object bytes_of(const MappedFile& file) {
  const auto owner = std::make_shared<const MappedFile>(file);
  return to_read_only_array(Tensor::wrap(ElementType::u8, {std::ssize(file.bytes())}, file.bytes().data(), owner));
}

namespace {

nb::object read_file(nb::handle given) {
  const std::string path = path_of(given);
  FileCapture copies(SIZE_MAX);
  MappedFile file;
  without_gil([&] { SteadyReading::run({}, [&] { file = MappedFile::open(path); }); });
  return bytes_of(file);
}

void write_file(nb::handle path, nb::handle text) {
  OutputFile file(path_of(path));
  file.write(text_of(text));
  file.commit();
}

void bind_module(nb::module_& module) {
  nb::set_leak_warnings(false);  // A script may well end with its models alive.
  import_numpy();
  bind_errors(module);
  module.def("version", [] { return py(version()); });
  module.def("dtype_of", [](nb::handle type) { return dtype_of(value_of<ElementType>(type)); });
  module.def("usable_cores", usable_cores);
  module.def("read_file", read_file);
  module.def("write_file", write_file);
  module.def("available_devices", [] { return py(without_gil(available_devices)); });
  module.def("load_device_plugin", [](nb::handle path) { return py(load_device_plugin(path_of(path))); });
  module.def("read_affinity", [](nb::handle path) { return py(read_affinity(path_of(path))); });
  bind_model(module);
  bind_running(module);
  bind_analysis(module);
  bind_delegation(module);
}

}  // namespace
}  // namespace brink::python

NB_MODULE(_core, module) { brink::python::bind_module(module); }
