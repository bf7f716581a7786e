#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <supple/data_type.hpp>

#include "base/memory.hpp"
#include "base/mutex.hpp"

namespace supple {

class MappedFile;

/// The bytes of a constant tensor, held once: in the model's file while it loads, and afterwards in memory
/// of their own or only in the form that a kernel packed them into. Thread-safe.
class Weight : public std::enable_shared_from_this<Weight> {
 public:
  /// A rearranged copy that a kernel works from.
  struct Packed {
    ConstMemory memory;
    /// Writes all the original bytes from `memory`. Empty if the packed form does not hold them all.
    std::function<void(const std::byte* packed, std::byte* original)> unpack;
  };

  Weight(ConstMemory bytes, std::int64_t size, const Allocator& allocator);
  Weight(std::shared_ptr<const MappedFile> file, std::span<const std::byte> bytes,
         const Allocator& allocator);

  std::int64_t size_in_bytes() const { return size_; }

  /// The bytes, aligned, in memory that does not depend on the file.
  ConstMemory bytes();

  /// The form named `key`, made by `pack` on first use and shared by all who ask for it afterwards.
  /// The bytes that `pack` gets may be unaligned.
  ConstMemory packed(const std::string& key, const std::function<Packed(const std::byte* original)>& pack);

  /// For float32 elements: the same, rounded to a 16-bit float; null if they are out of its range. That copy
  /// is then the only one, so `bytes` gives the rounded values.
  std::shared_ptr<Weight> narrowed(DataType type);

  /// For elements of a 16-bit float `type`: the same as float32, which take memory only while they are read.
  std::shared_ptr<Weight> widened(DataType type);

  /// What kernels read: the packed form if one has replaced the bytes, or else those.
  ConstMemory working_form();

  /// Stops depending on the model's file.
  void detach();

 private:
  ConstMemory own_bytes();
  void leave_file();

  Mutex mutex_;
  std::int64_t size_;
  Allocator allocator_;
  std::shared_ptr<const MappedFile> file_;
  const std::byte* mapped_ = nullptr;
  ConstMemory kept_;                         // Set while nothing else could give the bytes back.
  std::weak_ptr<const std::byte> borrowed_;  // Live while a kernel reads the bytes as they are.
  std::map<std::string, Packed> forms_;
  const Packed* complete_form_ = nullptr;
  std::optional<DataType> narrow_type_;
  std::shared_ptr<Weight> narrow_;  // Null with a `narrow_type_` if the elements do not fit that.
  std::weak_ptr<Weight> wide_;
};

}  // namespace supple
