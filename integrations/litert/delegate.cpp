// What LiteRT looks for in the library. LiteRT shows a delegate its own structures for each operator's options, and not
// the model's file. brink finds the file behind the constant tensors instead, and reads it as it reads any other.
#include <algorithm>

#include "api.h"
#include "base/remedies.h"
#include "kernel.h"
#include "layout.h"
#include "offer.h"

namespace brink::litert {
namespace {

using delegation::TfliteFile;

/// By the number of one of their nodes: the kernels that LiteRT is about to ask this thread for.
thread_local std::map<int, std::unique_ptr<Kernel>> waiting_kernels;

Kernel& kernel_of(const abi::Node* node) {
  if (node->user_data == nullptr) throw InternalError("LiteRT has split the graph otherwise than it said it would");
  return *static_cast<Kernel*>(node->user_data);
}

abi::Registration kernel_registration() {
  abi::Registration registration{.custom_name = "brink", .version = 1};
  registration.init = [](abi::Context*, const char* partition, size_t) -> void* {
    for (const int node : reinterpret_cast<const abi::Partition*>(partition)->nodes->items()) {
      if (auto found = waiting_kernels.extract(node)) return found.mapped().release();
    }
    return nullptr;
  };
  registration.free = [](abi::Context* context, void* user_data) {
    const std::unique_ptr<Kernel> kernel(static_cast<Kernel*>(user_data));
    if (kernel) kernel->return_memory(*context);
  };
  registration.prepare = [](abi::Context* context, abi::Node* node) {
    return status_of(context, [&] { kernel_of(node).prepare(*context); });
  };
  registration.invoke = [](abi::Context* context, abi::Node* node) {
    return status_of(context, [&] { kernel_of(node).invoke(*context); });
  };
  return registration;
}

/// Any number of interpreters may use one.
class Delegate : public abi::Delegate {
 public:
  explicit Delegate(delegation::OptionTexts options) : abi::Delegate{.flags = kAllowsDynamicTensors} {
    if (const auto verbose = options.extract("verbose")) {
      if (verbose.mapped() != "0" && verbose.mapped() != "1") {
        throw InvalidArgument("the option verbose must be 0 or 1, not '{}'", verbose.mapped());
      }
      is_verbose_ = verbose.mapped() == "1";
    }
    session_ = std::make_shared<delegation::Session>(options);
    prepare = [](abi::Context* context, abi::Delegate* self) {
      return status_of(context, [&] { static_cast<Delegate*>(self)->take_subgraph(*context); });
    };
  }
  Delegate(const Delegate&) = delete;
  Delegate& operator=(const Delegate&) = delete;
  ~Delegate() {
    if (const auto line = session_->unfinished()) print(*line);
  }

 private:
  /// LiteRT calls this for each subgraph.
  void take_subgraph(abi::Context& context) {
    const std::string_view bytes = find_model_bytes(context);
    if (bytes.empty()) {
      session_->tell("a subgraph stays in LiteRT: it has no constant, and only through one can a delegate read it");
      return print_notices(*session_);
    }
    const std::shared_ptr<const TfliteFile> file = file_of(bytes);
    const std::vector<size_t> matches = matching_subgraphs(context, *file, bytes);
    if (matches.size() == 1) {
      replace_nodes(context, file, matches[0]);
    } else {
      session_->tell(format("the subgraphs {} stay in LiteRT: a delegate cannot tell them apart", matches));
    }
    print_notices(*session_);
  }

  std::shared_ptr<const TfliteFile> file_of(std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    if (auto file = last_file_.lock(); file && file->bytes() == bytes) return file;
    auto file = std::make_shared<const TfliteFile>(bytes, "the interpreter's model");
    std::vector<delegation::HostNode> nodes;
    for (const delegation::SubgraphDef& subgraph : file->subgraphs()) {
      for (const delegation::OperatorDef& op : subgraph.operators) nodes.push_back(delegation::host_node_of(op));
    }
    session_->options().require_names_in(nodes, file->name());
    last_file_ = file;
    return file;
  }

  void replace_nodes(abi::Context& context, const std::shared_ptr<const TfliteFile>& file, size_t subgraph) {
    const delegation::Options& options = session_->options();
    const Offer offer(context, *file, subgraph);
    delegation::Claims claims = delegation::claim_nodes(offer, options);
    // Without the pieces past max_num_subgraphs, LiteRT may group the others anew.
    claims.pieces = offer.pieces_without(claims.refusals);
    report(offer, claims, subgraph);

    std::map<int, std::unique_ptr<Kernel>> kernels;
    for (const NodeSet& piece : claims.pieces) {
      CompileOptions compile = offer.options_for(piece, options);
      compile.threads = options.threads.value_or(std::max(context.recommended_threads, 1));
      const delegation::TflitePart part = offer.part_of(piece);
      kernels[static_cast<int>(part.operators.at(0))] = std::make_unique<Kernel>(session_, file, part, compile);
    }
    const OwnedInts nodes = int_array(offer.taken(claims.refusals));
    waiting_kernels = std::move(kernels);
    const abi::Status status = context.replace_nodes(&context, kernel_registration(), nodes.get(), this);
    waiting_kernels.clear();
    require(status, "replace the nodes");
  }

  void report(const Offer& offer, const delegation::Claims& claims, size_t subgraph) {
    const std::string summary =
        claims.summary(session_->options().device, subgraph == 0 ? "" : format(" of subgraph {}", subgraph));
    if (is_verbose_) {
      for (const auto& [index, reason] : claims.refusals) {
        const delegation::HostNode& node = offer.host_nodes()[index];
        session_->tell(format("node '{}' ({}) stays in LiteRT: {}", node.name, node.op, reason));
      }
      session_->tell(summary);
    } else if (!claims.refusals.empty()) {
      session_->tell(summary + "; the option verbose=1 says why");
    }
  }

  std::shared_ptr<delegation::Session> session_;
  bool is_verbose_ = false;
  std::mutex mutex_;
  /// So that the subgraphs of a model share one copy.
  std::weak_ptr<const TfliteFile> last_file_;
};

}  // namespace
}  // namespace brink::litert

extern "C" [[gnu::visibility("default")]] void* tflite_plugin_create_delegate(const char* const* keys,
                                                                              const char* const* values, size_t count,
                                                                              void (*report_error)(const char*)) {
  brink::set_front_end(brink::FrontEnd::litert_delegate);
  try {
    brink::delegation::OptionTexts options;
    // LiteRT's Python package passes the count as an int, which leaves the upper half undefined.
    for (std::uint32_t i = 0; i < static_cast<std::uint32_t>(count); ++i) options[keys[i]] = values[i];
    return static_cast<brink::litert::abi::Delegate*>(new brink::litert::Delegate(std::move(options)));
  } catch (const std::exception& error) {
    report_error != nullptr ? report_error(error.what()) : brink::litert::print(error.what());
    return nullptr;
  }
}

extern "C" [[gnu::visibility("default")]] void tflite_plugin_destroy_delegate(void* delegate) {
  delete static_cast<brink::litert::Delegate*>(static_cast<brink::litert::abi::Delegate*>(delegate));
}
