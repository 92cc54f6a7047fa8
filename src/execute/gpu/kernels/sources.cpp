#include "execute/gpu/kernels/sources.h"

#include <utility>

namespace brink::gpu {

std::string_view kernel_source(std::string_view name) {
  // clang-format off
  static constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
    {"parameters.h",
#include "embedded/execute/gpu/kernels/parameters.h.inc"
    },
    {"channelwise.cl",
#include "embedded/execute/gpu/kernels/channelwise.cl.inc"
    },
    {"common.cl",
#include "embedded/execute/gpu/kernels/common.cl.inc"
    },
    {"epilogue.cl",
#include "embedded/execute/gpu/kernels/epilogue.cl.inc"
    },
    {"grid_sample.cl",
#include "embedded/execute/gpu/kernels/grid_sample.cl.inc"
    },
    {"index.cl",
#include "embedded/execute/gpu/kernels/index.cl.inc"
    },
    {"integers.cl",
#include "embedded/execute/gpu/kernels/integers.cl.inc"
    },
    {"lines.cl",
#include "embedded/execute/gpu/kernels/lines.cl.inc"
    },
    {"map.cl",
#include "embedded/execute/gpu/kernels/map.cl.inc"
    },
    {"normalize.cl",
#include "embedded/execute/gpu/kernels/normalize.cl.inc"
    },
    {"peak.cl",
#include "embedded/execute/gpu/kernels/peak.cl.inc"
    },
    {"product.cl",
#include "embedded/execute/gpu/kernels/product.cl.inc"
    },
    {"product_direct.cl",
#include "embedded/execute/gpu/kernels/product_direct.cl.inc"
    },
    {"product_row.cl",
#include "embedded/execute/gpu/kernels/product_row.cl.inc"
    },
    {"product_tiled.cl",
#include "embedded/execute/gpu/kernels/product_tiled.cl.inc"
    },
    {"recurrent.cl",
#include "embedded/execute/gpu/kernels/recurrent.cl.inc"
    },
    {"reduce.cl",
#include "embedded/execute/gpu/kernels/reduce.cl.inc"
    },
    {"resample.cl",
#include "embedded/execute/gpu/kernels/resample.cl.inc"
    },
    {"response_norm.cl",
#include "embedded/execute/gpu/kernels/response_norm.cl.inc"
    },
    {"running_sum.cl",
#include "embedded/execute/gpu/kernels/running_sum.cl.inc"
    },
    {"scalar.cl",
#include "embedded/execute/gpu/kernels/scalar.cl.inc"
    },
    {"select.cl",
#include "embedded/execute/gpu/kernels/select.cl.inc"
    },
    {"softmax.cl",
#include "embedded/execute/gpu/kernels/softmax.cl.inc"
    },
    {"transpose.cl",
#include "embedded/execute/gpu/kernels/transpose.cl.inc"
    },
  };
  // clang-format on
  for (const auto& [file, text] : kFiles) {
    if (file == name) return text;
  }
  return {};
}

}  // namespace brink::gpu
