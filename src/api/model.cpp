#include <supple/model.hpp>

#include <fstream>

#include "api/session.hpp"
#include "base/error.hpp"
#include "base/mutex.hpp"
#include "observe/dumper.hpp"
#include "observe/profiler.hpp"
#include "observe/report.hpp"
#include "observe/tracer.hpp"

namespace supple {
namespace {

// More callers than this still run at once, but the contexts of the others are not kept.
constexpr std::size_t max_idle_sessions = 64;

std::vector<std::string> repaired_nodes(api::Engine& engine) {
  const std::set<math::Origin> widened = engine.compiler().repairs().widened();
  std::vector<std::string> names;
  for (const onnx::SourceGraph& graph : engine.source().graphs) {
    for (const onnx::SourceNode& node : graph.nodes) {
      if (widened.contains(node.label.c_str())) names.push_back(node.name);
    }
  }
  return names;
}

}  // namespace

struct Model::State {
  explicit State(std::shared_ptr<api::Engine> loaded)
      : outputs(loaded->source().outputs), metadata(loaded->source().metadata), engine(std::move(loaded)) {
    for (int i = 0; i < engine->input_count(); ++i) {
      (engine->is_optional(i) ? optional_inputs : inputs).push_back(engine->source().inputs[i]);
    }
    idle.reserve(max_idle_sessions);
  }

  std::shared_ptr<api::Engine> open() {
    const std::lock_guard lock(mutex);
    require<RunError>(engine != nullptr, "the model is closed");
    return engine;
  }

  std::unique_ptr<api::Session> borrow() {
    if (const std::lock_guard lock(mutex); !idle.empty()) {
      std::unique_ptr<api::Session> session = std::move(idle.back());
      idle.pop_back();
      return session;
    }
    return std::make_unique<api::Session>(open(), std::vector<api::State>());
  }

  api::Status current_status() {
    const std::lock_guard lock(mutex);
    return status;
  }

  /// `before` is the status that the session started from, if one is kept.
  void give_back(std::unique_ptr<api::Session> session, const std::optional<api::Status>& before) {
    session->rest();
    const std::lock_guard lock(mutex);
    if (before) status.merge(*before, session->status);
    if (engine && idle.size() < max_idle_sessions) idle.push_back(std::move(session));
  }

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> optional_inputs;
  std::vector<TensorInfo> outputs;
  std::map<std::string, std::string> metadata;

  Mutex mutex;
  std::shared_ptr<api::Engine> engine;
  std::vector<std::unique_ptr<api::Session>> idle;
  api::Status status;
};

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  const auto file = onnx::open_file(path);
  try {
    return Model(std::make_shared<State>(std::make_shared<api::Engine>(file, path.parent_path(), options)));
  } catch (const ModelError&) {
    rethrow_within(escape(path.string()));
  }
}

Model Model::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  const auto file = std::make_shared<const MappedFile>(bytes);
  return Model(std::make_shared<State>(std::make_shared<api::Engine>(file, std::nullopt, options)));
}

const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Model::optional_inputs() const { return state_->optional_inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return state_->outputs; }
const std::map<std::string, std::string>& Model::metadata() const { return state_->metadata; }

NamedTensors Model::run(const NamedTensors& inputs, const RunOptions& options) const {
  std::optional<api::Status> before;
  const auto give_back = [&](api::Session* session) {
    state_->give_back(std::unique_ptr<api::Session>(session), before);
  };
  const std::unique_ptr<api::Session, decltype(give_back)> session(state_->borrow().release(), give_back);
  if (session->keeps_status()) session->status = before.emplace(state_->current_status());
  return session->run(inputs, options, nullptr);
}

FloatStatus Model::float_status(bool debug) const {
  const auto engine = state_->open();
  engine->require_status();
  return state_->current_status().describe(*engine, debug);
}

void Model::clear_float_status(bool debug) const {
  state_->open()->require_status();
  const std::lock_guard lock(state_->mutex);
  state_->status.device.clear(debug);
}

std::vector<std::string> Model::repairs() const { return repaired_nodes(*state_->open()); }

Context Model::context(const ContextOptions& options) const {
  const auto engine = state_->open();
  return Context(std::make_unique<api::Session>(engine, api::match_states(*engine, options.carry)));
}

Trace Model::trace() const {
  Trace trace;
  trace.tracer_ = std::make_shared<observe::Tracer>();
  trace.attachment_ = state_->open()->subscribers()->add(trace.tracer_);
  return trace;
}

Profile Model::profile() const {
  Profile profile;
  profile.profiler_ = std::make_shared<observe::Profiler>();
  const auto engine = state_->open();
  profile.attachment_ = engine->subscribers()->add(profile.profiler_);
  profile.facts_ = [model = std::weak_ptr(state_), loaded = std::weak_ptr(engine),
                    device = engine->device().name(), threads = engine->device().pool().size()] {
    ReportFacts facts{.device = device};
    if (device == "cpu") {
      facts.device = fmt::format("{} thread{} of the CPU", threads, threads > 1 ? "s" : "");
      facts.limits = measure_cpu_limits(threads);
    }
    const auto state = model.lock();
    const auto open = loaded.lock();
    if (state && open && open->compiler().checks_floats()) {
      facts.float_status = state->current_status().describe(*open, true);
      facts.repairs = repaired_nodes(*open);
    }
    return facts;
  };
  return profile;
}

Subscription Model::watch(const std::string& pattern, std::function<void(const NodeValues&)> show) const {
  const auto engine = state_->open();
  Subscription subscription;
  subscription.attachment_ =
      engine->subscribers()->add(std::make_shared<api::Watcher>(engine->source(), pattern, std::move(show)));
  return subscription;
}

Dump Model::dump(const std::string& pattern, const std::filesystem::path& folder) const {
  Dump dump;
  dump.dumper_ = std::make_shared<observe::Dumper>(folder);
  dump.attachment_ = watch(pattern, [dumper = dump.dumper_](const NodeValues& values) {
                       dumper->write(values);
                     }).attachment_;
  return dump;
}

std::vector<std::string> Trace::lines() const { return tracer_->lines(); }
ProfileTotals Profile::totals() const { return profiler_->totals(); }
std::string Profile::table() const { return observe::to_table(totals()); }
std::string Profile::chrome_trace() const { return observe::to_chrome_trace(profiler_->events()); }

std::string Profile::report(const ReportFacts& facts) const { return observe::to_report(*profiler_, facts); }

void Profile::save(const std::filesystem::path& path, const std::optional<ReportFacts>& facts) const {
  const std::string text = path.extension() != ".html" ? chrome_trace() : report(facts ? *facts : facts_());
  if (!(std::ofstream(path) << text << std::flush)) fail<RunError>("cannot write {}", quote(path.string()));
}

std::vector<std::filesystem::path> Dump::files() const { return dumper_->files(); }

Statistics Model::statistics() const {
  const auto engine = state_->open();
  const auto& [plans, launches, nanoseconds] = engine->planning();
  return {engine->compiler().variants_lowered(), plans, launches, static_cast<double>(nanoseconds) * 1e-9};
}

std::string Model::inspect(Stage stage, bool dot, const NamedTensors& examples) const {
  const auto engine = state_->open();
  std::vector<Tensor> ordered;
  if (!examples.empty()) {
    for (const int input : engine->plain_request().inputs) {
      const TensorInfo& info = engine->source().inputs[input];
      if (info.may_be_none) {
        const auto given = std::ranges::find(examples, info.name, &NamedTensor::name);
        ordered.push_back(engine->admit_optional(input, given != examples.end() ? given->tensor : Tensor()));
        continue;
      }
      Tensor& example = ordered.emplace_back(examples[info.name]);
      engine->check_input(input, example);
      if (!example.is_on_host()) example = to_device(example, "cpu");
    }
  }
  return engine->compiler().inspect(engine->part(engine->plain_request()), stage, dot, ordered);
}

void Model::close() {
  const std::lock_guard lock(state_->mutex);
  state_->idle.clear();
  state_->engine.reset();
}

DataType parse_precision(std::string_view name) {
  for (const DataType type : {DataType::float32, DataType::float16, DataType::bfloat16}) {
    if (name == name_of(type)) return type;
  }
  fail<InputError>("precision must be float32, float16 or bfloat16, not {}", quote(name));
}

const char* version() { return SUPPLE_VERSION; }

}  // namespace supple
