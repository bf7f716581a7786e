// Entry points: allocations, copies and fills.

#include <cstring>

#include "driver/driver.hpp"

using namespace emulator;

namespace {

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }
std::byte* pointer_to(uint64_t address) {
  return reinterpret_cast<std::byte*>(address);
}  // NOLINT(performance-no-int-to-ptr)

/// One end of a copy.
struct Side {
  uint64_t address;
  size_t pitch;
  bool pageable;

  Side(CUmemorytype type, const void* host, CUdeviceptr device, size_t x, size_t y, size_t pitch)
      : address((type == CU_MEMORYTYPE_HOST ? address_of(host) : device) + y * pitch + x), pitch(pitch) {
    const bool on_device = Memory::is_device_address(address);
    require(type != CU_MEMORYTYPE_HOST || !on_device, "a device address is given as a host one");
    pageable = type != CU_MEMORYTYPE_DEVICE && !on_device && !driver().memory.find(address);
  }

  static Side source(const CUDA_MEMCPY2D& c) {
    return {c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, c.srcY, c.srcPitch};
  }
  static Side target(const CUDA_MEMCPY2D& c) {
    return {c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, c.dstY, c.dstPitch};
  }

  size_t span(size_t width, size_t height) const { return (height - 1) * pitch + width; }
  std::byte* bytes(size_t width, size_t height) const {
    return pageable ? pointer_to(address) : driver().memory.at(address, span(width, height));
  }
};

/// A copy into pageable memory, or between two places on the host, has ended when its call returns.
CUresult copy(const CUDA_MEMCPY2D& request, CUstream handle, bool synchronous = false) {
  return api([&](Driver& d) {
    Stream& stream = d.stream(handle);
    const Side from = Side::source(request);
    const Side to = Side::target(request);
    if (from.pageable || to.pageable) stream.forbid_capture("copying pageable memory");
    stream.push(copy_work(request, true));
    ++d.counts.copies;
    const bool from_device = Memory::is_device_address(from.address);
    const bool to_device = Memory::is_device_address(to.address);
    const bool waits = !to_device ? to.pageable || !from_device || synchronous
                                  : synchronous && !from_device && !from.pageable;
    if (!waits || stream.capture) return;
    ++d.counts.synchronizations;
    d.wait(stream.end());
  });
}

CUDA_MEMCPY2D linear(CUmemorytype to_type, uint64_t to, CUmemorytype from_type, uint64_t from, size_t bytes) {
  return {.srcMemoryType = from_type,
          .srcHost = pointer_to(from),
          .srcDevice = from,
          .srcPitch = bytes,
          .dstMemoryType = to_type,
          .dstHost = pointer_to(to),
          .dstDevice = to,
          .dstPitch = bytes,
          .WidthInBytes = bytes,
          .Height = 1};
}

constexpr CUmemorytype host = CU_MEMORYTYPE_HOST;
constexpr CUmemorytype device = CU_MEMORYTYPE_DEVICE;
constexpr CUmemorytype either = CU_MEMORYTYPE_UNIFIED;

uint64_t allocate(Driver& d, size_t bytes, Residence residence) {
  d.forbid_capture("allocating");
  ++d.counts.allocations;
  return d.memory.allocate(bytes, residence).address;
}

CUresult release(uint64_t address, Residence residence) {
  return api([&](Driver& d) {
    if (address == 0) return;
    d.forbid_capture("freeing");
    d.wait_for_all();
    d.memory.release(address, residence);
  });
}

}  // namespace

Work emulator::copy_work(const CUDA_MEMCPY2D& copy, bool pageable) {
  const size_t width = copy.WidthInBytes;
  const size_t height = copy.Height;
  if (width == 0 || height == 0) return {};
  const Side from = Side::source(copy);
  const Side to = Side::target(copy);
  require(pageable || !(from.pageable || to.pageable), "a graph copies pageable memory");
  require(height == 1 || (width <= from.pitch && width <= to.pitch),
          "a copy's rows are wider than its pitch");
  require(height > 1 || from.address + width <= to.address || to.address + width <= from.address,
          "a copy's source and target overlap");
  const std::byte* source = from.bytes(width, height);
  to.bytes(width, height);
  // The caller may reuse a pageable source at once.
  std::vector<std::byte> staged(source, source + (from.pageable ? from.span(width, height) : 0));
  return {.call = [=, staged = std::move(staged)] {
    const std::byte* in = from.pageable ? staged.data() : from.bytes(width, height);
    std::byte* out = to.bytes(width, height);
    for (size_t row = 0; row < height; ++row) std::memcpy(out + row * to.pitch, in + row * from.pitch, width);
  }};
}

Work emulator::fill_work(CUdeviceptr address, uint32_t value, size_t element_size, size_t count) {
  if (count == 0) return {};
  require(address % element_size == 0, "a fill is not aligned to its elements");
  driver().memory.holder(address, count * element_size);
  return {.call = [=] {
    std::byte* bytes = driver().memory.at(address, count * element_size);
    if (element_size == 1) {
      std::memset(bytes, static_cast<int>(value), count);
    } else {
      for (size_t i = 0; i < count; ++i) std::memcpy(bytes + i * element_size, &value, element_size);
    }
  }};
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return api([&](Driver& d) {
    *total = d.memory.capacity;
    *free = *total - std::min(*total, d.memory.live_bytes(Residence::device));
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return api([&](Driver& d) { *address = allocate(d, bytes, Residence::device); });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  return api([&](Driver& d) { *pointer = pointer_to(allocate(d, bytes, Residence::pinned)); });
}

CUresult cuMemFree(CUdeviceptr address) { return release(address, Residence::device); }
CUresult cuMemFreeHost(void* pointer) { return release(address_of(pointer), Residence::pinned); }

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned) {
  return api([&](Driver& d) {
    const Allocation* allocation = d.memory.find(address_of(pointer));
    if (!allocation || allocation->residence != Residence::pinned) throw Fault{CUDA_ERROR_INVALID_VALUE};
    *address = address_of(pointer);
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(linear(either, to, either, from, bytes), stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy(linear(device, to, host, address_of(from), bytes), stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(linear(host, address_of(to), device, from, bytes), stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(linear(device, to, device, from, bytes), stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* request, CUstream stream) { return copy(*request, stream); }

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy(linear(either, to, either, from, bytes), nullptr, true);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy(linear(device, to, host, address_of(from), bytes), nullptr, true);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return copy(linear(host, address_of(to), device, from, bytes), nullptr, true);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return api([&](Driver& d) { d.stream(stream).push(fill_work(address, value, 1, count)); });
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  return api([&](Driver& d) { d.stream(stream).push(fill_work(address, value, 4, count)); });
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill fill) {
  return api([&](Driver&) {
    require(type == CU_TENSOR_MAP_DATA_TYPE_UINT16 && rank == TensorMap::rank &&
                interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && swizzle == CU_TENSOR_MAP_SWIZZLE_128B &&
                fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE &&
                box[0] * TensorMap::element_bytes == TensorMap::row_bytes,
            "the emulator does not know this kind of tensor map", CUDA_ERROR_NOT_SUPPORTED);
    TensorMap map{reinterpret_cast<uint64_t>(address)};
    require(map.address % 16 == 0 && reinterpret_cast<uint64_t>(result) % 64 == 0,
            "a tensor or its map is not aligned");
    for (int axis = 0; axis < TensorMap::rank; ++axis) {
      map.sizes[axis] = sizes[axis];
      map.strides[axis] = axis > 0 ? strides[axis - 1] : TensorMap::element_bytes;
      map.box[axis] = box[axis];
      require(0 < sizes[axis] && sizes[axis] <= uint64_t{1} << 32 && 0 < box[axis] && box[axis] <= 256 &&
                  steps[axis] == 1,
              "a size of a tensor map is out of range");
      require(axis == 0 || (map.strides[axis] % 16 == 0 && map.strides[axis] >> 40 == 0),
              "a tensor map cannot have this stride");
    }
    std::memcpy(result, &map, sizeof map);
  });
}
