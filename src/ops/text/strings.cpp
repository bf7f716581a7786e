#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "ops/text/characters.hpp"
#include "ops/text/text.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// Applies `function` to each pair of strings.
template <class Result, class Function>
Value combine(const char* name, Value a, Value b, Function function) {
  require_type(a, DataType::string, "the first input");
  require_type(b, DataType::string, "the second input");
  const Shape shape = broadcast_shapes(a.module(), a.shape(), b.shape());
  return run_on_host(a.module(), name, {expand(a, shape), expand(b, shape)},
                     {exact(data_type_of<Result>, shape)}, [function](supple::Call call) {
                       std::ranges::transform(call.input(0).values<String>(), call.input(1).values<String>(),
                                              call.output(0).values<Result>().begin(), function);
                     })[0];
}

Values concat_operator(const Call& call) {
  return {combine<String>("StringConcat", call[0], call[1], [](String a, String b) {
    return a.view().empty() ? b : b.view().empty() ? a : ObjectStore::current().add(a, b);
  })};
}

Expansion full_match_operator(Attributes& attributes) {
  const auto pattern = std::make_shared<const RE2>(attributes.get<std::string>("pattern"), RE2::Quiet);
  if (!pattern->ok()) fail<ModelError>("the pattern is not valid: {}", escape(pattern->error()));
  const auto match = [pattern](supple::Call call) {
    std::ranges::transform(call.input(0).values<String>(), call.output(0).values<bool>().begin(),
                           [&](String text) { return RE2::FullMatch(text.view(), *pattern); });
  };
  return [=](const Call& call) {
    require_type(call[0], DataType::string, "X");
    return run_on_host(call.module, "RegexFullMatch", call.inputs,
                       {exact(DataType::boolean, call[0].shape())}, match);
  };
}

enum class Case : std::uint8_t { unchanged, lower, upper };

/// Character by character, so that no string's length in characters changes.
std::string in_case(std::string_view text, Case wanted) {
  constexpr utf8proc_int32_t sharp_s = 0xDF;  // Unicode gives it no single capital, though utf8proc does.
  if (wanted == Case::unchanged) return std::string(text);
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    const Character next(rest);
    if (next.code < 0) fail<RunError>("the string {} is not UTF-8", quote(text.substr(0, 100)));
    const utf8proc_int32_t code = next.code == sharp_s    ? sharp_s
                                  : wanted == Case::lower ? utf8proc_tolower(next.code)
                                                          : utf8proc_toupper(next.code);
    utf8proc_uint8_t bytes[4];
    result.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(code, bytes));
    rest.remove_prefix(next.bytes.size());
  }
  return result;
}

struct Normalizer {
  Case result{};
  Case compared{};
  std::set<std::string> stop_words;

  void operator()(supple::Call call) const {
    const std::span kept = call.output(0).values<String>();
    int64_t count = 0;
    kept[0] = {};
    for (const String word : call.input(0).values<String>()) {
      if (!stop_words.empty() && stop_words.contains(in_case(word, compared))) continue;
      kept[count++] = result == Case::unchanged ? word : ObjectStore::current().add(in_case(word, result));
    }
    call.set_output(0, DataType::string, {std::max<int64_t>(count, 1)});
  }
};

Expansion normalizer_operator(Attributes& attributes) {
  const std::string locale = attributes.find<std::string>("locale").value_or("");
  // These have their own rules for the letter i.
  if (locale.starts_with("tr") || locale.starts_with("az"))
    fail<UnsupportedError>("locale={}", quote(locale));
  const auto normalizer = std::make_shared<Normalizer>(
      Normalizer{static_cast<Case>(attributes.choice("case_change_action", {"NONE", "LOWER", "UPPER"})),
                 attributes.flag("is_case_sensitive") ? Case::unchanged : Case::lower});
  try {
    for (const auto& word :
         attributes.find<std::vector<std::string>>("stopwords").value_or(std::vector<std::string>()))
      normalizer->stop_words.insert(in_case(word, normalizer->compared));
  } catch (const RunError& error) {
    throw ModelError(error.what());
  }
  return [=](const Call& call) -> Values {
    const Value x = call[0];
    require_type(x, DataType::string, "X");
    call.module.require(x.rank() == 2   ? equal(x.size(0), 1)
                        : x.rank() == 1 ? 1
                                        : 0,
                        "X has the shape {}, but must be [C] or [1, C]", {x.shape()});
    const Value words =
        run_on_host(call.module, "StringNormalizer", {x}, {at_most(DataType::string, {max(x.size(-1), 1)})},
                    [normalizer](supple::Call run) { (*normalizer)(run); })[0];
    return {x.rank() == 2 ? unsqueeze(words, 0) : words};
  };
}

}  // namespace

Value equal_strings(Value a, Value b) {
  return combine<bool>("Equal", a, b, [](String x, String y) { return x.view() == y.view(); });
}

void add_text(Registry& ops) {
  ops.add("RegexFullMatch", {.since = 20, .on_host = true}, full_match_operator);
  ops.add("StringConcat", {.since = 20, .inputs = 2, .on_host = true}, concat_operator);
  ops.add("StringNormalizer", {.since = 10, .on_host = true}, normalizer_operator);
  ops.add("TfIdfVectorizer", {.since = 9, .on_host = true}, tf_idf_operator);
  add_splitting(ops);
}

}  // namespace supple::ops
