// Operators that cut each string into a row of parts.

#include <re2/re2.h>

#include <deque>
#include <utility>

#include "ops/text/characters.hpp"
#include "ops/text/text.hpp"

namespace supple::ops {
namespace {

using namespace ir;
using Parts = std::vector<std::string_view>;
/// Adds the parts of one string.
using Cutter = std::function<void(std::string_view text, Parts& parts)>;

/// Gives the parts along a new last axis, and how many each string has.
Values cut(const char* name, Value x, Cutter cutter, std::string padding = "") {
  require_type(x, DataType::string, "X");
  const auto run = [cutter = std::move(cutter), padding = std::move(padding)](supple::Call call) {
    const std::span counts = call.output(1).values<int64_t>();
    Parts parts;
    int64_t width = 0;
    for (int64_t* count = counts.data(); const String text : call.input(0).values<String>()) {
      const int64_t before = std::ssize(parts);
      cutter(text, parts);
      width = std::max(width, *count++ = std::ssize(parts) - before);
    }
    ObjectStore& store = ObjectStore::current();
    const String rest = store.add(padding);
    String* next = call.set_output(0, DataType::string, {std::ssize(counts), width}).values<String>().data();
    for (auto part = parts.begin(); const int64_t count : counts) {
      for (int64_t i = 0; i < width; ++i) *next++ = i < count ? store.add(*part++) : rest;
    }
  };
  const Values results = run_on_host(
      x.module(), name, {x}, {unbounded(DataType::string, 2), exact(DataType::int64, x.shape())}, run);
  return {reshape(results[0], join({x.shape(), {results[0].size(1)}})), results[1]};
}

/// A negative `max_splits` is no limit.
void split_at(std::string_view delimiter, int64_t max_splits, std::string_view text, Parts& parts) {
  for (int64_t splits = 0; splits != max_splits; ++splits) {
    const std::size_t end = text.find(delimiter);
    if (end == std::string_view::npos) break;
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  parts.push_back(text);
}

void split_at_spaces(int64_t max_splits, std::string_view text, Parts& parts) {
  int64_t splits = -1;
  for (bool after_space = true; !text.empty();) {
    const Character next(text);
    text.remove_prefix(next.bytes.size());
    if (!next.is_space()) {
      const bool starts = after_space && (max_splits < 0 || splits < max_splits);
      if (starts) parts.push_back(next.bytes);
      splits += starts ? 1 : 0;
      parts.back() = {parts.back().begin(), text.begin()};
    }
    after_space = next.is_space();
  }
}

Expansion split_operator(Attributes& attributes) {
  const Cutter cutter = [delimiter = attributes.find<std::string>("delimiter").value_or(""),
                         limit = attributes.integer("maxsplit", -1)](std::string_view text, Parts& parts) {
    delimiter.empty() ? split_at_spaces(limit, text, parts) : split_at(delimiter, limit, text, parts);
  };
  return [=](const Call& call) { return cut("StringSplit", call[0], cutter); };
}

/// What scikit-learn's text vectorizers are exported with.
class Tokenizer {
 public:
  explicit Tokenizer(Attributes& attributes)
      : marks_(attributes.get<int64_t>("mark") != 0), shortest_(attributes.get<int64_t>("mincharnum")) {
    const auto token = attributes.find<std::string>("tokenexp");
    auto patterns =
        attributes.find<std::vector<std::string>>("separators").value_or(std::vector<std::string>());
    require<ModelError>(patterns.empty() == token.has_value(), "it needs either separators or tokenexp");
    require<ModelError>(shortest_ > 0, "mincharnum is {}, but must be positive", shortest_);
    finds_tokens_ = token || patterns == std::vector<std::string>{""};
    if (finds_tokens_) patterns = {token.value_or("(?s).")};
    RE2::Options options(RE2::Quiet);
    options.set_longest_match(true);
    for (const std::string& text : patterns) {
      const RE2& pattern = patterns_.emplace_back(text, options);
      if (!pattern.ok()) fail<ModelError>("the pattern is not valid: {}", escape(pattern.error()));
    }
  }

  void operator()(std::string_view text, Parts& parts) const {
    if (marks_) parts.emplace_back("\x02");
    finds_tokens_ ? find_tokens(text, parts) : separate(text, parts);
    if (marks_) parts.emplace_back("\x03");
  }

 private:
  /// The first match from `start` on.
  static std::optional<std::string_view> find(const RE2& pattern, std::string_view text, std::size_t start) {
    re2::StringPiece match;
    if (start > text.size() || !pattern.Match(text, start, text.size(), RE2::UNANCHORED, &match, 1))
      return std::nullopt;
    return std::string_view(match.data(), match.size());
  }

  /// The position after the character at which `match` starts.
  static std::size_t step_past(std::string_view text, std::string_view match) {
    const std::size_t start = match.data() - text.data();
    return start + (start < text.size() ? Character(text.substr(start)).bytes.size() : 1);
  }

  bool is_long_enough(std::string_view token) const {
    return std::ranges::count_if(token, [](char byte) { return (byte & 0xC0) != 0x80; }) >= shortest_;
  }

  void find_tokens(std::string_view text, Parts& parts) const {
    for (std::size_t start = 0; const auto match = find(patterns_[0], text, start);) {
      if (is_long_enough(*match)) parts.push_back(*match);
      start = is_long_enough(*match) ? match->end() - text.begin() : step_past(text, *match);
    }
  }

  /// Each separator cuts what those before it have left.
  void separate(std::string_view text, Parts& parts) const {
    Parts pieces{text};
    for (const RE2& separator : patterns_) {
      for (const std::string_view piece : std::exchange(pieces, {})) {
        std::size_t start = 0;
        while (const auto match = find(separator, piece, start)) {
          pieces.emplace_back(piece.data() + start, match->data());
          start = match->empty() ? step_past(piece, *match) : match->end() - piece.begin();
        }
        pieces.push_back(piece.substr(std::min(start, piece.size())));
      }
      std::erase_if(pieces, [&](std::string_view piece) { return !is_long_enough(piece); });
    }
    parts.insert(parts.end(), pieces.begin(), pieces.end());
  }

  bool marks_;
  int64_t shortest_;
  bool finds_tokens_ = false;
  std::deque<RE2> patterns_;
};

Expansion tokenizer_operator(Attributes& attributes) {
  const Cutter cutter = [tokenizer = std::make_shared<const Tokenizer>(attributes)](
                            std::string_view text, Parts& parts) { (*tokenizer)(text, parts); };
  return [=, padding = attributes.get<std::string>("pad_value")](const Call& call) {
    return cut("Tokenizer", call[0], cutter, padding);
  };
}

}  // namespace

void add_splitting(Registry& ops) {
  ops.add("StringSplit", {.since = 20, .outputs = 2, .on_host = true}, split_operator);
  ops.add("com.microsoft::Tokenizer", {.on_host = true}, tokenizer_operator);
}

}  // namespace supple::ops
