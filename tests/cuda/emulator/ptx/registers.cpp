#include "ptx/registers.hpp"

#include <algorithm>
#include <numeric>
#include <span>

namespace emulator {

Registers::Registers() {
  for (Slot row = 0; row < special::count; ++row) registers_.push_back({.row = row});
}

Value Registers::fresh(bool wide) {
  registers_.push_back({.wide = wide});
  return {static_cast<Slot>(2 * (registers_.size() - 1)), wide};
}

Value Registers::constant(uint64_t bits) {
  const auto [entry, added] = constants_.try_emplace(bits);
  if (added) entry->second = fresh(true);
  return entry->second;
}

void Registers::note_read(Value value, uint32_t place) {
  uint32_t& first = registers_[value.slot / 2].first_read;
  first = std::min(first, place);
}

void Registers::note_write(Value value, uint32_t place) {
  uint32_t& first = registers_[value.slot / 2].first_write;
  first = std::min(first, place);
}

void Registers::find_lifetimes(const std::vector<Instruction>& code) {
  std::vector<uint32_t> block_of(code.size() + 1);
  std::vector<std::pair<uint32_t, uint32_t>> loops;
  for (uint32_t place = 0; place < code.size(); ++place) {
    const Instruction& instruction = code[place];
    for (const Slot slot : std::span(instruction.slots).first(instruction.slot_count)) {
      Register& used = registers_[slot / 2];
      used.first = std::min(used.first, place);
      used.last = place;
    }
    if (!instruction.jumps) continue;
    block_of[place + 1] = block_of[instruction.immediate] = 1;
    if (instruction.immediate > place) continue;
    uint32_t start = instruction.immediate;
    for (; !loops.empty() && loops.back().second >= start; loops.pop_back()) {
      start = std::min(start, loops.back().first);
    }
    loops.emplace_back(start, place);
  }
  std::partial_sum(block_of.begin(), block_of.end(), block_of.begin());

  // A value that can outlive its basic block lives all through any loop that it touches.
  for (Register& r : registers_) {
    if (r.first == never) continue;
    const bool written_first = r.first_read == never || r.first_write < r.first_read;
    if (written_first && block_of[r.first] == block_of[r.last]) continue;
    for (const auto& [start, end] : loops) {
      if (r.first > end || r.last < start) continue;
      r.first = std::min(r.first, start);
      r.last = std::max(r.last, end);
    }
  }
}

void Registers::assign_rows(Kernel& kernel) {
  kernel.row_count = special::count;
  for (const auto& [bits, value] : constants_) {
    registers_[value.slot / 2].row = kernel.row_count;
    kernel.row_count += 2;
    kernel.constants.push_back(static_cast<uint32_t>(bits));
    kernel.constants.push_back(bits >> 32);
  }

  find_lifetimes(kernel.code);
  std::vector<Register*> order;
  for (Register& r : registers_) {
    if (r.row == never && r.first != never) order.push_back(&r);
  }
  std::ranges::sort(order, {}, &Register::first);
  std::multimap<uint32_t, uint32_t> rows_by_end[2];  // Of narrow and of wide registers.
  for (Register* r : order) {
    auto& rows = rows_by_end[r->wide];
    if (auto ended = rows.lower_bound(r->first); ended != rows.begin()) {
      r->row = (--ended)->second;
      rows.erase(ended);
    } else {
      r->row = kernel.row_count;
      kernel.row_count += r->wide ? 2 : 1;
    }
    rows.emplace(r->last, r->row);
  }

  for (Instruction& instruction : kernel.code) {
    for (Slot& slot : std::span(instruction.slots).first(instruction.slot_count)) {
      slot = registers_[slot / 2].row + slot % 2;
    }
  }
}

}  // namespace emulator
