#include "devices/gpu/kernels/sources.h"

#include <utility>

namespace brink::gpu {

std::string_view kernel_source(std::string_view name) {
  // clang-format off
  static constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
    {"parameters.h",
#include "embedded/devices/gpu/kernels/parameters.h.inc"
    },
    {"channelwise.cl",
#include "embedded/devices/gpu/kernels/channelwise.cl.inc"
    },
    {"common.cl",
#include "embedded/devices/gpu/kernels/common.cl.inc"
    },
    {"epilogue.cl",
#include "embedded/devices/gpu/kernels/epilogue.cl.inc"
    },
    {"grid_sample.cl",
#include "embedded/devices/gpu/kernels/grid_sample.cl.inc"
    },
    {"index.cl",
#include "embedded/devices/gpu/kernels/index.cl.inc"
    },
    {"integers.cl",
#include "embedded/devices/gpu/kernels/integers.cl.inc"
    },
    {"lines.cl",
#include "embedded/devices/gpu/kernels/lines.cl.inc"
    },
    {"map.cl",
#include "embedded/devices/gpu/kernels/map.cl.inc"
    },
    {"normalize.cl",
#include "embedded/devices/gpu/kernels/normalize.cl.inc"
    },
    {"peak.cl",
#include "embedded/devices/gpu/kernels/peak.cl.inc"
    },
    {"product.cl",
#include "embedded/devices/gpu/kernels/product.cl.inc"
    },
    {"product_direct.cl",
#include "embedded/devices/gpu/kernels/product_direct.cl.inc"
    },
    {"product_row.cl",
#include "embedded/devices/gpu/kernels/product_row.cl.inc"
    },
    {"product_tiled.cl",
#include "embedded/devices/gpu/kernels/product_tiled.cl.inc"
    },
    {"recurrent.cl",
#include "embedded/devices/gpu/kernels/recurrent.cl.inc"
    },
    {"reduce.cl",
#include "embedded/devices/gpu/kernels/reduce.cl.inc"
    },
    {"resample.cl",
#include "embedded/devices/gpu/kernels/resample.cl.inc"
    },
    {"response_norm.cl",
#include "embedded/devices/gpu/kernels/response_norm.cl.inc"
    },
    {"running_sum.cl",
#include "embedded/devices/gpu/kernels/running_sum.cl.inc"
    },
    {"scalar.cl",
#include "embedded/devices/gpu/kernels/scalar.cl.inc"
    },
    {"select.cl",
#include "embedded/devices/gpu/kernels/select.cl.inc"
    },
    {"softmax.cl",
#include "embedded/devices/gpu/kernels/softmax.cl.inc"
    },
    {"transpose.cl",
#include "embedded/devices/gpu/kernels/transpose.cl.inc"
    },
  };
  // clang-format on
  for (const auto& [file, text] : kFiles) {
    if (file == name) return text;
  }
  return {};
}

}  // namespace brink::gpu
