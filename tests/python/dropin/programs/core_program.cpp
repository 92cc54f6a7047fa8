// A program for OpenVINO since 2022. Built against it or against brink, it prints core_program.txt.
#include <condition_variable>
#include <fstream>
#include <iomanip>
#include <mutex>
#include <openvino/openvino.hpp>
#include <openvino/pass/low_latency.hpp>
#include <openvino/pass/make_stateful.hpp>
#include <openvino/pass/manager.hpp>

namespace {

const ov::AnyMap kExact = {ov::hint::inference_precision(ov::element::f32)};

template <class T = float>
void fill(ov::Tensor tensor, int seed) {
  for (size_t i = 0; i < tensor.get_size(); ++i) tensor.data<T>()[i] = static_cast<T>((i * 7 + seed) % 11);
}

template <class T = float>
void show(const std::string& label, const ov::Tensor& tensor) {
  double sum = 0;
  for (size_t i = 0; i < tensor.get_size(); ++i) sum += tensor.data<T>()[i] * static_cast<double>(1 + i % 5);
  std::cout << label << ": " << tensor.get_element_type() << tensor.get_shape() << " starts with "
            << +tensor.data<T>()[0] << ", weighs " << sum << '\n';
}

void show_ports(const ov::Model& model) {
  for (const auto& ports : {model.inputs(), model.outputs()}) {
    for (const ov::Output<const ov::Node>& port : ports) {
      ov::PartialShape shape = port.get_partial_shape();
      // OpenVINO also works out bounds.
      for (ov::Dimension& size : shape) size = size.is_static() ? size : ov::Dimension::dynamic();
      std::cout << port.get_any_name() << ' ' << port.get_element_type() << shape << ' '
                << ov::layout::get_layout(port).to_string() << "; ";
    }
  }
  std::cout << (model.is_dynamic() ? "open" : "fixed") << '\n';
}

template <class Action>
void expect_refusal(const char* label, Action action) {
  try {
    action();
    std::cout << label << ": accepted\n";
  } catch (const ov::Exception&) {
    std::cout << label << ": refused\n";
  }
}

void state_and_counters(ov::Core& core) {
  const std::shared_ptr<ov::Model> model = core.read_model("total.xml");
  show_ports(*model);
  ov::pass::Manager manager;
  manager.register_pass<ov::pass::MakeStateful>(std::map<std::string, std::string>{{"total_in", "total_out"}});
  manager.run_passes(model);
  show_ports(*model);

  ov::CompiledModel compiled =
      core.compile_model(model, "CPU", ov::enable_profiling(true), ov::hint::inference_precision(ov::element::f32));
  ov::InferRequest request = compiled.create_infer_request();
  const ov::Tensor output = request.get_output_tensor();
  for (int step = 0; step < 3; ++step) {
    fill(request.get_input_tensor(), step);
    request.infer();
    show("step", output);
  }
  ov::VariableState state = request.query_state().at(0);
  show(state.get_name(), state.get_state());
  ov::Tensor saved(state.get_state().get_element_type(), state.get_state().get_shape());
  state.get_state().copy_to(saved);
  state.reset();
  request.infer();
  show("after a reset", output);

  ov::InferRequest other = compiled.create_infer_request();
  other.query_state()[0].set_state(saved);
  other.set_tensor(compiled.input(), request.get_tensor("image"));
  other.infer();
  show("in another request", other.get_tensor(model->output()));

  std::cout << "counts: " << compiled.get_property(ov::enable_profiling) << '\n';
  for (const ov::ProfilingInfo& info : request.get_profiling_info()) {
    if (info.node_name != "conv") continue;
    std::cout << info.node_name << (info.status == ov::ProfilingInfo::Status::EXECUTED ? " ran" : " did not run")
              << (info.real_time.count() > 0 ? ", with a time" : "") << '\n';
  }
}

void low_latency(ov::Core& core) {
  const auto model = core.read_model("lstm.xml");
  model->reshape({1, 1, 2});
  ov::pass::LowLatency2().run_on_model(model);
  ov::InferRequest request = core.compile_model(model, "CPU", kExact).create_infer_request();
  std::cout << request.query_state().size() << " states\n";
  fill(request.get_input_tensor(), 1);
  for (int step = 0; step < 3; ++step) {
    if (step == 2) request.reset_state();
    request.infer();
    show("lstm", request.get_output_tensor());
  }
}

void open_sizes_and_callbacks(ov::Core& core) {
  const auto model = core.read_model("filter.xml");
  const ov::Output<ov::Node> input = model->input("image");
  model->reshape({{"image", {1, 3, -1, ov::Dimension::dynamic()}}});
  model->add_output("convolved");
  model->output(0).get_tensor().set_names({"edges"});
  show_ports(*model);
  expect_refusal("the shape of an open port", [&] { input.get_shape(); });

  ov::InferRequest request = core.compile_model(model, "CPU", kExact).create_infer_request();
  std::mutex mutex;
  std::condition_variable ended;
  size_t size = 3;
  const auto start = [&] {
    request.get_input_tensor().set_shape({1, 3, size, size + 1});
    fill(request.get_input_tensor(), 0);
    request.start_async();
  };
  request.set_callback([&](const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
    show("edges", request.get_tensor("edges"));
    show("convolved", request.get_output_tensor(1));
    const std::lock_guard<std::mutex> lock(mutex);
    (size += 2) < 8 ? start() : ended.notify_one();
  });
  std::unique_lock<std::mutex> lock(mutex);
  start();
  ended.wait(lock, [&] { return size >= 8; });
  lock.unlock();
  request.wait();
  std::cout << "ready: " << request.wait_for(std::chrono::milliseconds(0)) << '\n';
}

void preprocessing(ov::Core& core) {
  using namespace ov::preprocess;
  for (const ResizeAlgorithm algorithm :
       {ResizeAlgorithm::RESIZE_LINEAR, ResizeAlgorithm::RESIZE_NEAREST, ResizeAlgorithm::RESIZE_CUBIC,
        ResizeAlgorithm::RESIZE_BILINEAR_PILLOW, ResizeAlgorithm::RESIZE_BICUBIC_PILLOW}) {
    PrePostProcessor steps(core.read_model("filter.xml"));
    steps.input().tensor().set_element_type(ov::element::u8).set_layout("NHWC").set_spatial_dynamic_shape();
    steps.input().tensor().set_color_format(ColorFormat::BGR);
    steps.input().preprocess().convert_element_type(ov::element::f32).convert_color(ColorFormat::RGB).resize(algorithm);
    steps.input().preprocess().mean({1, 2, 3}).scale(64);
    steps.input().model().set_layout("NCHW");
    steps.output().model().set_layout("NCHW");
    steps.output().tensor().set_layout("NHWC");
    const auto model = steps.build();
    if (algorithm == ResizeAlgorithm::RESIZE_LINEAR) show_ports(*model);

    std::vector<std::uint8_t> pixels(9 * 3 * 3);
    const ov::Tensor picture(ov::element::u8, {1, 9, 3, 3}, pixels.data());
    fill<std::uint8_t>(picture, 2);
    ov::InferRequest request = core.compile_model(model, "CPU", kExact).create_infer_request();
    request.set_input_tensor(picture);
    request.infer();
    show("resized", request.get_output_tensor());
  }

  const auto model = core.read_model("filter.xml");
  PrePostProcessor steps(model);
  steps.input().tensor().set_layout("NHWC").set_shape({1, 6, 7, 3});
  steps.input().preprocess().crop({0, 1, 2, 0}, {1, -1, 6, 3});
  steps.input().model().set_layout("NCHW");
  steps.output().tensor().set_element_type(ov::element::i32);
  model->output().set_names({"part"});
  ov::save_model(steps.build(), "cropping.xml", false);
  show_ports(*core.read_model("cropping.xml"));
  ov::InferRequest request = core.compile_model("cropping.xml", "CPU", kExact).create_infer_request();
  fill(request.get_input_tensor(), 3);
  request.infer();
  show<std::int32_t>("cropped", request.get_output_tensor());
}

struct Heap {
  void* allocate(size_t bytes, size_t /*alignment*/) { return std::malloc(bytes); }
  void deallocate(void* memory, size_t /*bytes*/, size_t /*alignment*/) noexcept { std::free(memory); }
  bool is_equal(const Heap& /*other*/) const { return true; }
};

std::string content_of(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void memory_and_mistakes(ov::Core& core) {
  std::string weights = content_of("filter.bin");
  const auto model =
      core.read_model(content_of("filter.xml"), ov::Tensor(ov::element::u8, {weights.size()}, weights.data()));
  const auto single = model->clone();
  model->get_parameters()[0]->set_layout("NCHW");
  ov::set_batch(model, 2);
  std::cout << "batch " << ov::get_batch(model) << " beside " << single->input().get_shape() << '\n';

  core.set_property("CPU", ov::hint::performance_mode(ov::hint::PerformanceMode::THROUGHPUT),
                    ov::hint::num_requests(1));
  ov::CompiledModel compiled = core.compile_model(model, "CPU", kExact);
  std::cout << compiled.get_property(ov::hint::performance_mode) << " with "
            << compiled.get_property(ov::optimal_number_of_infer_requests) << " on "
            << compiled.get_property(ov::execution_devices).at(0) << '\n';
  ov::InferRequest request = compiled.create_infer_request();
  std::vector<float> results(ov::shape_size(compiled.output().get_shape()));
  ov::Tensor output(ov::element::f32, compiled.output().get_shape(), results.data());
  request.set_input_tensor(ov::Tensor(ov::element::f32, compiled.input().get_shape(), Heap{}));
  request.set_output_tensor(output);
  fill(request.get_input_tensor(), 4);
  request.start_async();
  request.wait();
  show("in the caller's memory", output);

  expect_refusal("a missing file", [&] { core.read_model("missing.xml"); });
  expect_refusal("a wrong device", [&] { core.compile_model(model, "CUP"); });
  expect_refusal("a wrong key", [&] { core.compile_model(model, "CPU", {{"NUM_STEAMS", "2"}}); });
  expect_refusal("a wrong name", [&] { request.get_tensor("imgae"); });
  expect_refusal("a wrong index", [&] { request.get_output_tensor(1); });
  expect_refusal("a wrong type", [&] { request.set_input_tensor({ov::element::u8, {2, 3, 4, 4}}); });
  expect_refusal("a wrong shape", [&] { request.set_input_tensor({ov::element::f32, {1, 3, 4, 4}}); });
  expect_refusal("a wrong view", [&] { output.data<double>(); });
  expect_refusal("growing the caller's memory", [&] { output.set_shape({9, 9, 9}); });
  expect_refusal("an empty request", [] { ov::InferRequest().infer(); });
  expect_refusal("a wrong reshape", [&] { single->reshape({1, 5, 4, 4}); });
  show_ports(*single);
}

}  // namespace

int main() {
  std::cout << std::fixed << std::setprecision(2);
  ov::Core core;
  state_and_counters(core);
  low_latency(core);
  open_sizes_and_callbacks(core);
  preprocessing(core);
  memory_and_mistakes(core);
}
