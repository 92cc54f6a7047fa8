#include "api/extensions/extensions_access.h"
#include "api/in_file.h"
#include "api/model_access.h"
#include "api/placement/device_choice.h"
#include "brink/program.h"
#include "compile/compile.h"

namespace brink {

std::string program_text(const Model& model, std::string_view device, const CompileOptions& options) {
  const DeviceChoice choice(device, options);
  if (choice.is_reference())
    throw InvalidArgument("{} has no program: it evaluates the model as it was read", choice.name());
  std::vector<std::string> unused;
  const Model extended = ExtensionsAccess::for_devices(model, choice, unused);
  return in_file(ModelAccess::path(model), [&] {
    const Graph& graph = ModelAccess::graph(extended);
    const DeviceSet set = choice.open(graph, true);
    return to_string(make_program(prepared_for(graph, set.placement), set.placement));
  });
}

}  // namespace brink
