#include "cuda/device.hpp"

#include <algorithm>

#include <supple/plugin.h>

#include "base/error.hpp"
#include "cuda/bundles.hpp"
#include "cuda/kernels.hpp"
#include "cuda/stream.hpp"
#include "runtime/custom_kernels.hpp"

namespace supple::cuda {

Device::Device(Options options)
    : options_(std::move(options)),
      gpu_(Gpu::open(options_.gpu)),
      limit_(options_.memory_limit > 0 ? options_.memory_limit : INT64_MAX),
      threads_(options_.threads),
      contests_(*this) {
  add_map_kernel(kernels_, *this);
  add_move_kernels(kernels_, *this);
  add_index_kernels(kernels_, *this);
  add_line_kernels(kernels_, *this);
  add_row_kernels(kernels_, *this);
  add_position_kernels(kernels_, *this);
  add_service_kernels(kernels_, *this);
  add_status_kernels(kernels_, *this);
  add_matrix_kernels(kernels_, *this);
  runtime::add_custom_kernels(kernels_, *this);
}

Device::~Device() {
  contests_.stop();
  gpu_.memory.trim();
  gpu_.pinned.trim();
}

std::string Device::name() const { return fmt::format("cuda:{}", gpu_.number); }

bool Device::has_plenty_of_room(int64_t bytes) const {
  const Current current(gpu_.context);
  std::size_t free = 0;
  std::size_t total = 0;
  cuMemGetInfo(&free, &total);
  return bytes <= std::min(static_cast<int64_t>(free), limit_ - gpu_.memory.bytes_in_use()) / 4;
}

void Device::log(std::string_view message) const {
  if (options_.log) options_.log(message);
}

std::unique_ptr<runtime::Stream> Device::make_stream() { return std::make_unique<cuda::Stream>(*this); }

std::function<Memory(int64_t)> Device::lasting_allocator(bool on_device) {
  return [&pool = on_device ? gpu_.memory : gpu_.pinned,
          limit = on_device ? limit_ : host_allocator().limit()](int64_t bytes) {
    return pool.allocate(bytes, limit);
  };
}

SharedFunction Device::function(Source source) {
  SharedFunction function = gpu_.function(std::move(source));
  const std::lock_guard lock(mutex_);
  unloaded_.insert(function);
  return function;
}

void Device::finish_preparing(runtime::Program& program) {
  for (runtime::Region& region : program.regions) form_bundles(region, *this);
  // They stay listed meanwhile, so that another thread which needs some of them waits for them too.
  std::unique_lock lock(mutex_);
  const std::vector functions(unloaded_.begin(), unloaded_.end());
  lock.unlock();
  gpu_.load(functions, threads_);
  lock.lock();
  for (const SharedFunction& function : functions) unloaded_.erase(function);
  std::erase_if(forms_, [](const auto& entry) { return entry.second.memory.expired(); });
  std::erase_if(mirrors_, [](const auto& entry) { return entry.second.memory.expired(); });
}

ConstMemory Device::store(const void* host, int64_t bytes) {
  const Memory memory = allocate(bytes);
  gpu_.write(memory.get(), host, bytes);
  return memory;
}

ConstMemory Device::upload(Weight& weight) {
  const int64_t bytes = weight.size_in_bytes();
  const ConstMemory memory = weight.packed(name(), [&](const std::byte* original) -> Weight::Packed {
    const ConstMemory stored = store(original, bytes);
    if (bytes > SUPPLE_INLINE_BYTES) {
      return {stored, [&gpu = gpu_, bytes](const std::byte* packed, std::byte* host) {
                gpu.read(host, packed, bytes);
              }};
    }
    const std::lock_guard lock(mutex_);
    mirrors_[stored.get()] = {stored, {original, original + bytes}};
    return {stored};
  });
  note_form(weight, memory, bytes);
  return memory;
}

ConstMemory Device::packed(Weight& weight, const Packing& packing) {
  const int64_t bytes = packing.bytes;
  const ConstMemory memory =
      weight.packed(name() + packing.key, [&](const std::byte* original) -> Weight::Packed {
        const Memory staged = host_allocator().allocate(bytes);
        packing.pack(original, staged.get());
        Weight::Packed form{store(staged.get(), bytes)};
        if (!packing.unpack) return form;
        form.unpack = [&gpu = gpu_, allocator = host_allocator(), bytes, unpack = packing.unpack](
                          const std::byte* packed, std::byte* host) {
          const Memory copy = allocator.allocate(bytes);
          gpu.read(copy.get(), packed, bytes);
          unpack(copy.get(), host);
        };
        return form;
      });
  note_form(weight, memory, bytes);
  return memory;
}

void Device::note_form(const Weight& weight, const ConstMemory& memory, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  forms_[&weight] = {memory, bytes};
}

std::span<const std::byte> Device::working_form(const Weight& weight) {
  const std::lock_guard lock(mutex_);
  const auto found = forms_.find(&weight);
  const ConstMemory memory = found != forms_.end() ? found->second.memory.lock() : nullptr;
  return {memory.get(), memory ? static_cast<std::size_t>(found->second.bytes) : 0};
}

bool Device::recall(void* host, const std::byte* source, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto found = mirrors_.lower_bound(source);
  if (found == mirrors_.end() || found->second.memory.expired()) return false;
  const auto offset = static_cast<int64_t>(device_pointer(source) - device_pointer(found->first));
  if (offset + bytes > std::ssize(found->second.bytes)) return false;
  std::copy_n(found->second.bytes.begin() + offset, bytes, static_cast<std::byte*>(host));
  return true;
}

}  // namespace supple::cuda

extern "C" __attribute__((visibility("default"))) constexpr supple::cuda::Library supple_cuda_library{
    supple::cuda::usable_gpus,
    [](const supple::cuda::Options& options) -> std::unique_ptr<supple::runtime::Device> {
      return std::make_unique<supple::cuda::Device>(options);
    }};
