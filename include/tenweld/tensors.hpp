// The errors and tensors of Tenweld's C++ API, which tenweld/runtime.hpp introduces.

#ifndef TENWELD_TENSORS_HPP
#define TENWELD_TENSORS_HPP

#include "tenweld/runtime.h"

#include <array>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tenweld {

class Error : public std::runtime_error {
public:
  Error(tw_error_kind kind, const std::string &message) : runtime_error(message), cause(kind) {}
  tw_error_kind kind() const noexcept { return cause; }

private:
  tw_error_kind cause;
};

namespace detail {

/// Owns an object of the C API, which `Free` frees.
template <typename T, auto Free>
struct Deleter {
  void operator()(T *object) const noexcept { Free(object); }
};
template <typename T, auto Free>
using Handle = std::unique_ptr<T, Deleter<T, Free>>;

template <typename T>
consteval tw_dtype dtypeOf() {
  if constexpr (std::is_same_v<T, float>)
    return TW_F32;
  if constexpr (std::is_same_v<T, double>)
    return TW_F64;
  if constexpr (std::is_same_v<T, bool>)
    return TW_BOOL;
  constexpr bool isSigned = std::is_signed_v<T>;
  switch (std::is_integral_v<T> ? sizeof(T) : 0) {
  case 1:
    return isSigned ? TW_I8 : TW_U8;
  case 2:
    return isSigned ? TW_I16 : TW_U16;
  case 4:
    return isSigned ? TW_I32 : TW_U32;
  case 8:
    return isSigned ? TW_I64 : TW_U64;
  default:
    return 0;
  }
}

} // namespace detail

/// Takes the result of a C function, and throws if the result is an error.
inline void check(tw_error *error) {
  if (detail::Handle<tw_error, tw_error_free> owned{error})
    throw Error(tw_error_get_kind(error), tw_error_get_message(error));
}

/// The dtype for elements of type `T`, or 0 if none. Specialise it for your own 16-bit floats.
template <typename T>
inline constexpr tw_dtype dtypeOf = detail::dtypeOf<T>();

template <typename T>
concept Element = dtypeOf<std::remove_cv_t<T>> != 0;

template <typename Range>
concept Elements = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                   Element<std::ranges::range_value_t<Range>>;

/// A parameter that takes `{a, b}`, a vector, an array or a span. It owns nothing.
template <typename T>
class List : public std::span<const T> {
public:
  using std::span<const T>::span;
  List(std::initializer_list<T> list) : std::span<const T>(list.begin(), list.size()) {}
  List(std::span<const T> span) : std::span<const T>(span) {}
};

/// A dense row-major tensor in the caller's memory. The view owns only its name and shape. An input
/// without a name is matched by its position.
class View {
public:
  /// Throws unless `shape` has as many elements as `elements`.
  template <Elements Range>
  View(std::string name, const Range &elements, std::vector<int64_t> shape)
      : View(std::move(name), dtypeOf<std::ranges::range_value_t<Range>>,
             std::ranges::data(elements), std::move(shape)) {
    if (size() != std::ranges::size(elements))
      throw Error(TW_ERROR_INPUT, "tensor \"" + label + "\" has " +
                                      std::to_string(std::ranges::size(elements)) +
                                      " elements, but its shape has " + std::to_string(size()));
  }

  /// `data` may be a GPU's address for `Model::enqueue`, or null for `Model::outputShapes`.
  View(std::string name, tw_dtype dtype, const void *data, std::vector<int64_t> shape)
      : label(std::move(name)), type(dtype), first(data), dims(std::move(shape)) {}

  explicit View(const tw_tensor &tensor)
      : View(tensor.name ? tensor.name : "", tensor.dtype, tensor.data,
             {tensor.shape, tensor.shape + tensor.rank}) {}

  const std::string &name() const { return label; }
  tw_dtype dtype() const { return type; }
  const std::vector<int64_t> &shape() const { return dims; }
  const void *data() const { return first; }

  /// Returns the number of elements.
  size_t size() const {
    size_t count = 1;
    for (int64_t dim : dims)
      count *= static_cast<size_t>(dim);
    return count;
  }
  size_t bytes() const { return size() * tw_dtype_size(type); }

  /// Returns the C API's struct, which points into this view.
  tw_tensor get() const {
    return {label.empty() ? nullptr : label.c_str(), type, dims.size(), dims.data(), first};
  }

private:
  std::string label;
  tw_dtype type;
  const void *first;
  std::vector<int64_t> dims;
};

/// An output that owns its elements.
class Tensor : public View {
public:
  /// Allocates an uninitialised tensor with the name, type and shape of `like`.
  explicit Tensor(const View &like)
      : Tensor(like, Memory(::operator new(like.bytes(), alignment))) {}

  /// Throws unless the elements are of type `T`.
  template <Element T>
  std::span<T> elements() & {
    return checked<T>();
  }
  template <Element T>
  std::span<const T> elements() const & {
    return checked<T>();
  }
  template <Element T>
  void elements() && = delete;

  /// Returns a view of the same elements, to pass as the input `name`.
  View as(std::string name) const { return {std::move(name), dtype(), data(), shape()}; }
  tw_buffer buffer() { return {memory.get(), bytes()}; }

private:
  /// Aligning to a cache line keeps vector loads from straddling two lines.
  static constexpr std::align_val_t alignment{64};
  static void release(void *memory) { ::operator delete(memory, alignment); }
  using Memory = detail::Handle<void, release>;

  Tensor(const View &like, Memory owned)
      : View(like.name(), like.dtype(), owned.get(), like.shape()), memory(std::move(owned)) {}

  template <typename T>
  std::span<T> checked() const {
    constexpr tw_dtype wanted = dtypeOf<std::remove_cv_t<T>>;
    if (dtype() != wanted)
      throw Error(TW_ERROR_USAGE, "tensor \"" + name() + "\" has elements of " +
                                      tw_dtype_name(dtype()) + ", not " + tw_dtype_name(wanted));
    return {static_cast<T *>(memory.get()), size()};
  }

  Memory memory;
};

/// A run's outputs, in the model's order.
class Outputs : public std::vector<Tensor> {
public:
  using vector::operator[];

  /// Throws if there is no such output.
  const Tensor &operator[](std::string_view name) const { return (*this)[indexOf(name)]; }
  Tensor &operator[](std::string_view name) { return (*this)[indexOf(name)]; }

private:
  size_t indexOf(std::string_view name) const {
    for (size_t index = 0; index < size(); ++index)
      if ((*this)[index].name() == name)
        return index;
    throw Error(TW_ERROR_USAGE, "there is no output \"" + std::string(name) + "\"");
  }
};

/// Wraps the memory of a vector, array or span as a buffer for an output.
template <Elements Range>
tw_buffer buffer(Range &&elements) {
  std::span bytes = std::as_writable_bytes(std::span(elements));
  return {bytes.data(), bytes.size()};
}

namespace detail {

/// Converts views to the C API's array of tensors, without a heap allocation for most models.
class TensorArray {
public:
  explicit TensorArray(std::span<const View> views)
      : many(views.size() > inlineCount ? views.size() : 0) {
    for (size_t index = 0; index < views.size(); ++index)
      data()[index] = views[index].get();
  }

  tw_tensor *data() { return many.empty() ? few.data() : many.data(); }

private:
  static constexpr size_t inlineCount = 128;

  std::array<tw_tensor, inlineCount> few;
  std::vector<tw_tensor> many;
};

} // namespace detail
} // namespace tenweld

#endif
