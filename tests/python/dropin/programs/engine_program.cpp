// A program for OpenVINO 2019 to 2021. Its argument chooses a part, and each line that it prints is "label: text".
#include <ext_list.hpp>
#include <inference_engine.hpp>

using namespace InferenceEngine;

namespace {

template <class T = float>
void fill(const Blob::Ptr& blob) {
  const LockedMemory<void> memory = as<MemoryBlob>(blob)->wmap();
  for (size_t i = 0; i < blob->size(); ++i) memory.as<T*>()[i] = static_cast<T>(i * 7 % 11);
}

/// The sizes, a bar, and the elements.
template <class T = float>
void show(const std::string& label, const Blob::CPtr& blob) {
  std::cout << label << ':';
  for (const size_t size : blob->getTensorDesc().getDims()) std::cout << ' ' << size;
  std::cout << " |";
  for (const T value : dynamic_cast<const TBlob<T>&>(*blob)) std::cout << ' ' << value;
  std::cout << '\n';
}

template <class Action>
void show_error(const char* label, Action action) {
  try {
    action();
  } catch (const details::InferenceEngineException& error) {
    std::string text = error.what();
    std::replace(text.begin(), text.end(), '\n', ' ');
    std::cout << label << ": " << text << '\n';
  }
}

void custom_layer() {
  Core core;
  CNNNetwork network = core.ReadNetwork("gain.xml");
  show_error("without it", [&] { core.LoadNetwork(network, "GPU"); });
  core.SetConfig({{PluginConfigParams::KEY_CONFIG_FILE, "gain_layer.xml"}}, "GPU");
  InferRequest request =
      core.LoadNetwork(network, "GPU", {{CONFIG_KEY(PERF_COUNT), CONFIG_VALUE(YES)}}).CreateInferRequest();
  fill(request.GetBlob("x"));
  request.Infer();
  show("y", request.GetBlob("y"));
  const InferenceEngineProfileInfo info = request.GetPerformanceCounts().at("amplify");
  std::cout << "counter: " << info.layer_type << ' '
            << (info.status == InferenceEngineProfileInfo::EXECUTED ? "EXECUTED " : "") << info.realTime_uSec << '\n';
  std::cout << "gain: " << network.getLayerByName("amplify")->GetParamAsFloat("gain") << '\n';
}

void extension(const char* library) {
  Core core;
  const CNNNetwork network = core.ReadNetwork("extended.xml");
  core.AddExtension(make_so_pointer<IExtension>(library), "CPU");
  InferRequest request = core.LoadNetwork(network, "CPU").CreateInferRequest();
  for (const auto& input : network.getInputsInfo()) fill(request.GetBlob(input.first));
  request.Infer();
  show("y", request.GetBlob(network.getOutputsInfo().begin()->first));
}

void pictures() {
  Core core;
  CNNNetwork network = core.ReadNetwork("filter.xml", "elsewhere.weights");
  const InputInfo::Ptr input = network.getInputsInfo().begin()->second;
  input->setPrecision(Precision::U8);
  network.setBatchSize(2);
  network.addOutput("conv");
  std::cout << "batch: " << network.getBatchSize() << ' ' << input->getTensorDesc().getDims()[0] << '\n';
  InferRequest request = core.LoadNetwork(network, "CPU").CreateInferRequest();
  const Blob::Ptr output = request.GetBlob("y");
  fill<std::uint8_t>(request.GetBlob("image"));
  request.Infer();
  show("planes", output);
  std::cout << "outputs: " << network.getOutputsInfo().size() << '\n';

  const Blob::Ptr interleaved = make_shared_blob<std::uint8_t>({Precision::U8, {2, 3, 4, 4}, NHWC});
  show_error("unallocated", [&] { request.SetBlob("image", interleaved); });
  interleaved->allocate();
  fill<std::uint8_t>(interleaved);
  request.SetBlob("image", interleaved);
  request.Infer();
  show("interleaved", output);

  std::vector<std::uint8_t> pixels(8 * 8 * 3);
  const Blob::Ptr frame = make_shared_blob<std::uint8_t>({Precision::U8, {1, 3, 8, 8}, NHWC}, pixels.data());
  fill<std::uint8_t>(frame);
  show_error("too large", [&] { request.SetBlob("image", frame); });
  show_error("precision", [&] { request.SetBlob("image", output); });

  network.reshape({{"image", {1, 3, 4, 4}}});
  input->setLayout(NHWC);
  network.getOutputsInfo()["y"]->setLayout(NHWC);
  PreProcessInfo& steps = input->getPreProcess();
  steps.setResizeAlgorithm(RESIZE_BILINEAR);
  steps.setColorFormat(RGB);
  steps.init(3);
  steps[2]->meanValue = 5;
  steps.setVariant(MEAN_VALUE);
  request = core.LoadNetwork(network, "CPU").CreateInferRequest();
  request.SetBlob("image", frame);
  request.Infer();
  show("resized", request.GetBlob("y"));
}

void plugin_of_2019() {
  InferencePlugin plugin = PluginDispatcher({""}).getPluginByDevice("CPU");
  plugin.AddExtension(std::make_shared<Extensions::Cpu::CpuExtensions>());
  plugin.SetConfig({{PluginConfigParams::KEY_PERF_COUNT, PluginConfigParams::YES}});
  CNNNetReader reader;
  reader.ReadNetwork("last.xml");
  reader.getNetwork().setBatchSize(2);
  reader.ReadWeights("last.bin");
  InferRequest::Ptr request = plugin.LoadNetwork(reader.getNetwork(), {}).CreateInferRequestPtr();
  fill(request->GetBlob("image"));
  request->Infer();
  show("channels first", request->GetBlob("y"));
  show<std::int32_t>("found", request->GetBlob("found"));
  std::vector<unsigned> best;
  TopResults(1, *request->GetBlob("y"), best);
  std::cout << "best: " << best.at(0) << ' ' << best.at(1) << '\n';
  std::cout << "counted: " << plugin.GetPerformanceCounts().count("conv") << '\n';
}

void low_latency() {
  Core core;
  CNNNetwork network = core.ReadNetwork("lstm.xml");
  network.reshape({{"x", {1, 1, 2}}});
  LowLatency(network);
  ExecutableNetwork executable = core.LoadNetwork(network, "CPU");
  show_error("no request", [&] { executable.QueryState(); });
  InferRequest request = executable.CreateInferRequest();
  std::cout << "unstarted: " << request.Wait(IInferRequest::WaitMode::STATUS_ONLY) << '\n';
  fill(request.GetBlob("x"));
  int steps = 0;
  request.SetCompletionCallback<std::function<void(InferRequest, StatusCode)>>([&](InferRequest same, StatusCode code) {
    if (code == OK && same.Wait(InferRequest::RESULT_READY) == OK && ++steps < 3) same.StartAsync();
  });
  request.StartAsync();
  std::cout << "waited: " << request.Wait(IInferRequest::WaitMode::RESULT_READY) << '\n';
  show("third", request.GetBlob("y"));

  InferRequest other = executable.CreateInferRequest();
  for (size_t i = 0; i < 2; ++i) {
    other.QueryState()[i].SetState(std::const_pointer_cast<Blob>(request.QueryState()[i].GetState()));
  }
  other.SetBlob("x", request.GetBlob("x"));
  other.Infer();
  show("fourth", other.GetBlob("y"));
  other = {};
  for (auto&& state : executable.QueryState()) state.Reset();
  request.Infer();
  show("first", request.GetBlob("y"));
  const unsigned best = executable.GetMetric(METRIC_KEY(OPTIMAL_NUMBER_OF_INFER_REQUESTS));
  std::cout << "requests: " << best << '\n';
  show_error("own", [] { THROW_IE_EXCEPTION << "step " << 3; });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string part = argc > 1 ? argv[1] : "";
  std::cout.precision(9);
  if (part == "custom_layer") custom_layer();
  if (part == "extension") extension(argv[2]);
  if (part == "pictures") pictures();
  if (part == "plugin_of_2019") plugin_of_2019();
  if (part == "low_latency") low_latency();
}
