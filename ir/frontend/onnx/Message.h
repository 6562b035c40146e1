// Protocol buffer messages, field by field. protozero only asserts that a field has the wire type
// that is asked of it, so this checks. Like protozero it throws; `parseModel` catches.

#pragma once

#include "ir/support/Error.h"

#include <protozero/pbf_reader.hpp>

#include <vector>

namespace tw::onnx {

/// Whatever stops a file from being read, in the user's terms.
struct ReadFailure : std::exception {
  template <typename... Args>
  explicit ReadFailure(fmt::format_string<Args...> format, Args &&...args)
      : text(fmt::format(format, std::forward<Args>(args)...)) {}

  std::string text;
  ErrorKind kind = ErrorKind::Model;
};

/// `Field` is an enumeration of the message's field numbers.
template <typename Field>
class Message {
public:
  /// `type` names the message in errors.
  Message(llvm::StringRef bytes, llvm::StringRef type)
      : reader(bytes.data(), bytes.size()), type(type) {}

  /// Moves to the next field, whether or not the present one was read.
  bool next() {
    if (isUnread)
      reader.skip();
    isUnread = reader.next();
    return isUnread;
  }
  /// A number too large for `Field` reads as 0, which no field has.
  Field field() const { return static_cast<Field>(reader.tag() <= UINT8_MAX ? reader.tag() : 0); }

  llvm::StringRef bytes() {
    protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  std::string text() { return bytes().str(); }
  int64_t integer() { return expect(Wire::varint).get_int64(); }
  float real() { return expect(Wire::fixed32).get_float(); }
  double wideReal() { return expect(Wire::fixed64).get_double(); }

  /// A repeated field comes packed, or one element at a time.
  bool isPacked() const { return reader.wire_type() == Wire::length_delimited; }
  template <typename List>
  void appendIntegers(List &list) {
    if (isPacked())
      for (int64_t value : expect(Wire::length_delimited).get_packed_int64())
        list.push_back(value);
    else
      list.push_back(integer());
  }
  void appendReals(std::vector<float> &list) {
    if (isPacked())
      for (float value : expect(Wire::length_delimited).get_packed_float())
        list.push_back(value);
    else
      list.push_back(real());
  }

private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader &expect(Wire wire) {
    if (reader.wire_type() != wire)
      throw ReadFailure("not a valid ONNX file: field {} of a {} has the wrong wire type",
                        reader.tag(), type);
    isUnread = false;
    return reader;
  }

  protozero::pbf_reader reader;
  llvm::StringRef type;
  bool isUnread = false;
};

} // namespace tw::onnx
