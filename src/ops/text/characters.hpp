#pragma once

#include <utf8proc.h>

#include <algorithm>
#include <string_view>

namespace supple::ops {

/// The first code point of a text that is not empty, and its bytes. A byte that is not UTF-8 stands alone, as
/// -1.
struct Character {
  explicit Character(std::string_view text) {
    const auto* start = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    bytes = text.substr(0, std::max<utf8proc_ssize_t>(utf8proc_iterate(start, std::ssize(text), &code), 1));
  }

  bool is_space() const {
    const utf8proc_property_t& property = *utf8proc_get_property(code);
    return property.category == UTF8PROC_CATEGORY_ZS || property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
           property.bidi_class == UTF8PROC_BIDI_CLASS_B || property.bidi_class == UTF8PROC_BIDI_CLASS_S;
  }

  utf8proc_int32_t code = -1;
  std::string_view bytes;
};

}  // namespace supple::ops
