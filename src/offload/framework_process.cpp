#include "offload/framework_process.h"

#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/errors.h"
#include "offload/process.h"

namespace brink::offload {
namespace {

constexpr char kScript[] =
#include "embedded/offload/framework_process.py.inc"
    ;

// -c puts the working folder on the path, where a file that came with a model could stand in for a module.
constexpr const char* kLauncher =
    "import sys; sys.path[:] = filter(None, sys.path); exec(compile(sys.stdin.buffer.read(), 'brink-offload', 'exec'))";

std::string interpreter_at(const std::string& path) {
  if (path.empty()) return "python3";
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return path;
  for (const char* inside : {"/bin/python3", "/bin/python", "/python3", "/python"}) {
    if (access((path + inside).c_str(), X_OK) == 0) return path + inside;
  }
  throw IoError("the folder {} has no bin/python3\n  hint: {} takes a Python, or its environment", path,
                Remedy::offload_python);
}

TensorType parse_type(const std::string& text) {
  const size_t bracket = text.find('[');
  const auto element = parse_element_type(text.substr(0, bracket));
  if (!element || bracket == std::string::npos) throw InternalError("the framework's process sent the type '{}'", text);
  const std::string sizes = text.substr(bracket + 1, text.size() - bracket - 2);
  if (sizes == "...") return {*element};
  Dims dims;
  for (const std::string& size : sizes.empty() ? std::vector<std::string>{} : split(sizes, ',')) {
    const int64_t known = parse_integer(size).value_or(-1);
    dims.push_back(known < 0 ? Dim::unknown() : Dim(known));
  }
  return {*element, dims};
}

std::vector<std::string> spellings_of(std::span<const TensorType> types) {
  std::vector<std::string> spellings;
  for (const TensorType& type : types) spellings.push_back(spelling_of(type));
  return spellings;
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes()};
}

std::string key_of(const Tensor& model) { return format("{}", reinterpret_cast<std::uintptr_t>(&model)); }

}  // namespace

std::string spelling_of(const TensorType& type) {
  if (!type.shape.is_ranked()) return format("{}[...]", type.element);
  std::vector<std::string> sizes;
  for (const Dim& dim : type.shape.dims()) sizes.push_back(dim.is_known() ? to_string(dim) : "?");
  return format("{}[{}]", type.element, join(sizes, ","));
}

FrameworkProcess::FrameworkProcess(const Framework& framework, OffloadOptions options)
    : framework_(&framework), options_(std::move(options)) {}

FrameworkProcess::~FrameworkProcess() = default;

void FrameworkProcess::start() {
  if (process_ && process_->is_ours()) return;
  loaded_.clear();
  forgotten_.clear();
  const std::string python = interpreter_at(options_.python);
  const std::string name(framework_->name);
  const Hint elsewhere("hint: or name a Python that has it, with {}", Remedy{Remedy::offload_python, {"PATH"}});
  try {
    process_ = std::make_unique<Process>(std::vector<std::string>{python, "-c", kLauncher, name}, kScript);
  } catch (const Error& error) {
    throw IoError(
        "offloading needs Python with {}, but {} cannot be started: {}\n"
        "  hint: install Python 3, and then: python3 -m pip install {}\n  {}",
        name, python, error, framework_->package, elsewhere);
  }
  Fields missing;
  try {
    missing = ask({"start"});
  } catch (const Error& error) {
    if (!process_) throw;
    missing = {python, error.what()};
  }
  if (missing.empty()) return;
  process_.reset();
  throw IoError("offloading needs {0}, which {1} cannot import: {2}\n  hint: install it: {1} -m pip install {3}\n  {4}",
                name, missing.front(), missing.back(), framework_->package, elsewhere);
}

FrameworkProcess::Fields FrameworkProcess::ask(const Request& request) {
  // Whatever interrupts an exchange leaves the channel in the middle of a message, so the process goes with it.
  std::unique_ptr<Process> process = std::move(process_);
  Process::Answer answer = process->exchange(request, options_.timeout_seconds);
  if (answer.timed_out) {
    throw IoError("{} did not answer within {} s, and was stopped{}\n  hint: {} gives it longer", framework_->name,
                  options_.timeout_seconds, process->last_words(), Remedy::offload_timeout);
  }
  if (answer.fields.empty()) {
    throw IoError("the process of {} ({}) {}{}", framework_->name, interpreter_at(options_.python), answer.fate,
                  process->last_words());
  }
  process_ = std::move(process);
  if (answer.fields[0] != "done") throw Unsupported("{} says: {}", framework_->name, answer.fields.back());
  answer.fields.erase(answer.fields.begin());
  return std::move(answer.fields);
}

std::string FrameworkProcess::load(const Tensor& model) {
  start();
  if (!forgotten_.empty()) {
    const Fields keys = std::exchange(forgotten_, {});
    Request request{"forget"};
    request.insert(request.end(), keys.begin(), keys.end());
    ask(request);
  }
  std::string key = key_of(model);
  if (!loaded_.contains(key)) ask({"load", key, bytes_of(model)});
  loaded_.insert(key);
  return key;
}

void FrameworkProcess::forget(const Tensor& model) {
  const std::scoped_lock lock(mutex_);
  if (loaded_.erase(key_of(model)) > 0) forgotten_.push_back(key_of(model));
}

CutModel FrameworkProcess::cut(const Excerpt& excerpt, std::span<const TensorType> inputs) {
  const Fields types = spellings_of(inputs);
  Request request{"cut", excerpt.description, excerpt.file};
  request.insert(request.end(), types.begin(), types.end());
  const std::scoped_lock lock(mutex_);
  start();
  Fields reply = ask(request);
  if (reply.size() <= inputs.size()) throw InternalError("the framework's process lost an input of a piece");
  const auto outputs = reply.begin() + 1 + std::ssize(inputs);
  return {std::move(reply[0]), {reply.begin() + 1, outputs}, {outputs, reply.end()}};
}

std::vector<TensorType> FrameworkProcess::infer(const Tensor& model, std::span<const TensorType> inputs) {
  const Fields types = spellings_of(inputs);
  const std::scoped_lock lock(mutex_);
  const std::string key = load(model);
  Request request{"infer", key};
  request.insert(request.end(), types.begin(), types.end());
  std::vector<TensorType> outputs;
  for (const std::string& field : ask(request)) outputs.push_back(parse_type(field));
  return outputs;
}

std::vector<Tensor> FrameworkProcess::run(const Tensor& model, std::span<const Tensor> inputs, int threads) {
  Fields types;
  for (const Tensor& input : inputs) types.push_back(spelling_of(type_of(input)));
  const std::string thread_count = format("{}", threads);
  const std::scoped_lock lock(mutex_);
  const std::string key = load(model);
  Request request{"run", key, thread_count};
  for (size_t i = 0; i < inputs.size(); ++i) request.insert(request.end(), {types[i], bytes_of(inputs[i])});
  const Fields reply = ask(request);
  std::vector<Tensor> outputs;
  for (size_t i = 0; i + 1 < reply.size(); i += 2) {
    const TensorType type = parse_type(reply[i]);
    outputs.push_back(Tensor::copy_of(type.element, type.shape.sizes(), std::as_bytes(std::span(reply[i + 1]))));
  }
  return outputs;
}

}  // namespace brink::offload
