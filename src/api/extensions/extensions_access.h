#pragma once

#include "brink/model.h"
#include "graph/operators/custom.h"

namespace brink {

class DeviceChoice;

/// The inside of Extensions, for the rest of the library.
struct ExtensionsAccess {
  /// Null if there are none.
  static const ops::CustomCatalog* catalog(const Extensions& extensions);

  /// `model` as the chosen devices will run it: with the layers of the setting CONFIG_FILE, or, if the GPU is not among
  /// them, with brink's own operators in place of its kernels. Adds a line to `notices` for each file that goes unused.
  static Model for_devices(Model model, const DeviceChoice& choice, std::vector<std::string>& notices);
};

}  // namespace brink
