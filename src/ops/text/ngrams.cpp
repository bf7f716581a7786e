// TfIdfVectorizer.

#include <algorithm>
#include <unordered_map>

#include "ops/text/text.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// The pool's n-grams as a tree, whose edges are tokens.
class Counter {
 public:
  explicit Counter(Attributes& attributes)
      : shortest_(attributes.get<int64_t>("min_gram_length")),
        longest_(attributes.get<int64_t>("max_gram_length")),
        max_skips_(attributes.get<int64_t>("max_skip_count")),
        strings_(
            attributes.find<std::vector<std::string>>("pool_strings").value_or(std::vector<std::string>())),
        integers_(attributes.integers("pool_int64s").value_or(std::vector<int64_t>())) {
    require<ModelError>(0 < shortest_ && shortest_ <= longest_ && max_skips_ >= 0,
                        "n-grams cannot have from {} to {} tokens and {} skips", shortest_, longest_,
                        max_skips_);
    require<ModelError>(strings_.empty() != integers_.empty(), "it needs either pool_strings or pool_int64s");
    attributes.get<std::string>("mode");
    const int mode = attributes.choice("mode", {"TF", "IDF", "TFIDF"});
    counts_once_ = mode == 1;

    const auto columns = attributes.get<std::vector<int64_t>>("ngram_indexes");
    require<ModelError>(
        !columns.empty() && std::ranges::min(columns) >= 0 && std::ranges::max(columns) < max_size,
        "ngram_indexes must be positions in the output");
    width_ = std::ranges::max(columns) + 1;
    auto weights = attributes.find<std::vector<float>>("weights").value_or(std::vector<float>());
    if (mode == 0 || weights.empty()) weights.assign(columns.size(), 1);
    require<ModelError>(weights.size() == columns.size(), "there are {} weights for {} n-grams",
                        weights.size(), columns.size());
    add_pool(attributes.get<std::vector<int64_t>>("ngram_counts"), columns, weights);
  }

  bool takes_strings() const { return !strings_.empty(); }
  int64_t width() const { return width_; }

  void operator()(supple::Call call) const {
    const Tensor x = call.input(0);
    const std::span y = call.output(0).values<float>();
    call.parallel(std::ssize(y) / width_, [&](int64_t row) {
      std::vector<int> tokens(x.shape().back());
      for (int64_t index = row * std::ssize(tokens); int& token : tokens) {
        const auto found =
            tokens_.find(takes_strings() ? x.values<String>()[index] : bytes_of(x.values<int64_t>()[index]));
        token = found != tokens_.end() ? found->second : -1;
        ++index;
      }
      count(tokens, y.subspan(row * width_, width_));
    });
  }

 private:
  /// A sequence of tokens that starts an n-gram, and may be one.
  struct Prefix {
    int64_t column = -1;
    float weight = 0;
  };

  static std::string_view bytes_of(const int64_t& integer) {
    return {reinterpret_cast<const char*>(&integer), sizeof integer};
  }

  static std::uint64_t edge(int prefix, int token) {
    return static_cast<std::uint64_t>(prefix) << 32 | static_cast<std::uint32_t>(token);
  }

  void add_pool(std::vector<int64_t> starts, const std::vector<int64_t>& columns,
                const std::vector<float>& weights) {
    starts.push_back(std::ssize(strings_) + std::ssize(integers_));
    require<ModelError>(starts[0] >= 0 && std::ranges::is_sorted(starts),
                        "ngram_counts must be rising positions in the pool");
    std::size_t gram = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      require<ModelError>((starts[length] - starts[length - 1]) % length == 0,
                          "the pool ends inside a {}-gram", length);
      for (int64_t first = starts[length - 1]; first < starts[length]; first += length, ++gram) {
        require<ModelError>(gram < columns.size(), "the pool has more n-grams than ngram_indexes");
        int prefix = 0;
        for (int64_t i = first; i < first + length; ++i) {
          const std::string_view text = takes_strings() ? strings_[i] : bytes_of(integers_[i]);
          const int token = tokens_.emplace(text, tokens_.size()).first->second;
          const auto [next, is_new] = edges_.emplace(edge(prefix, token), prefixes_.size());
          if (is_new) prefixes_.emplace_back();
          prefix = next->second;
        }
        require<ModelError>(prefixes_[prefix].column < 0, "n-gram {} is in the pool twice", gram);
        prefixes_[prefix] = {columns[gram], weights[gram]};
      }
    }
  }

  void count(const std::vector<int>& tokens, std::span<float> row) const {
    const int64_t size = std::ssize(tokens);
    std::unordered_map<int, int64_t> counts;
    for (int64_t skips = 0; skips <= std::min(longest_ > 1 ? max_skips_ : 0, size); ++skips) {
      // A single token is the same n-gram with any skip.
      const int64_t shortest = std::max<int64_t>(shortest_, skips > 0 ? 2 : 1);
      for (int64_t first = 0; first < size; ++first) {
        int prefix = 0;
        for (int64_t length = 1, i = first; length <= longest_ && i < size; ++length, i += skips + 1) {
          const auto next = edges_.find(edge(prefix, tokens[i]));
          if (next == edges_.end()) break;
          prefix = next->second;
          if (length >= shortest && prefixes_[prefix].column >= 0) ++counts[prefix];
        }
      }
    }
    std::ranges::fill(row, 0);
    for (const auto& [prefix, times] : counts)
      row[prefixes_[prefix].column] +=
          prefixes_[prefix].weight * static_cast<float>(counts_once_ ? 1 : times);
  }

  int64_t shortest_;
  int64_t longest_;
  int64_t max_skips_;
  std::vector<std::string> strings_;
  std::vector<int64_t> integers_;
  bool counts_once_ = false;
  int64_t width_ = 0;
  std::unordered_map<std::string_view, int> tokens_;
  std::unordered_map<std::uint64_t, int> edges_;
  std::vector<Prefix> prefixes_{1};
};

}  // namespace

Expansion tf_idf_operator(Attributes& attributes) {
  return [counter = std::make_shared<const Counter>(attributes)](const Call& call) {
    const Value x = call[0];
    require<ModelError>(counter->takes_strings() ? x.type() == DataType::string : is_integer(x.type()),
                        "X is {}, which its pool is not", x.type());
    call.module.require(x.rank() == 1 || x.rank() == 2 ? 1 : 0,
                        "X has the shape {}, but must be [C] or [N, C]", {x.shape()});
    return run_on_host(call.module, "TfIdfVectorizer",
                       {counter->takes_strings() ? x : cast(x, DataType::int64)},
                       {exact(DataType::float32, with_size(x, x.rank() - 1, counter->width()))},
                       [counter](supple::Call run) { (*counter)(run); });
  };
}

}  // namespace supple::ops
