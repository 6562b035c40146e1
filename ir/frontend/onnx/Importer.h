// ONNX files into `tw` graphs. A file is read once, and imported once for each specialisation.

#pragma once

#include "ir/dialect/Context.h"

#include "llvm/ADT/StringSet.h"

namespace tw::onnx {

struct Graph;

/// An input or output as the file declares it.
struct Port {
  std::string name;
  /// Always known for an input.
  std::optional<DType> dtype;
  /// Each dimension is a constant or a symbol. One that has no name, or shares a placeholder such
  /// as "?" with another, has been given its own.
  /// Absent if not even the rank is declared. An output's shape is only a hint.
  std::optional<Shape> shape;
};

/// A well-formed model whose operators and element types are all supported. It belongs to no
/// context, and copies share it. Not thread-safe, since its blobs are not.
class Model {
public:
  /// Weights stay in the file, and external data in files under its folder. If anything is
  /// unsupported, the error has a line for each cause. Errors start with `name`, which defaults to
  /// the file's path. If there are `outputs`, which may be any tensors of the main graph, the model
  /// is only the nodes and inputs that they need.
  static Expected<Model> read(const std::shared_ptr<InputFile> &file, StringRef name = "",
                              ArrayRef<std::string> outputs = {});
  /// The same for `bytes`, which the caller keeps alive until `detach`. External data is refused.
  static Expected<Model> read(StringRef bytes, StringRef name, ArrayRef<std::string> outputs = {});

  /// The inputs that every call must give.
  ArrayRef<Port> inputs() const;
  /// The inputs that have an initializer. Each is a constant unless the options replace it.
  ArrayRef<Port> optionalInputs() const;
  /// Each is there once, however often the file lists it.
  ArrayRef<Port> outputs() const;
  /// For each dimension that was given its own name in place of a placeholder, that placeholder.
  const llvm::StringMap<std::string> &placeholders() const;

  /// Ends the dependence on the files or the caller's bytes. Call it after packing the weights, so
  /// that a packed form can stand in for a copy.
  Error detach();

  const Graph &graph() const { return *contents; }

private:
  explicit Model(std::shared_ptr<const Graph> contents) : contents(std::move(contents)) {}

  std::shared_ptr<const Graph> contents;
};

/// Which axes of the inputs are taken for one dimension. ONNX Runtime lets any two differ.
enum class Namesakes : uint8_t {
  /// Those that share a name that is no placeholder.
  Named,
  /// Those that share any name.
  All,
  /// No two. An axis gets its own name if an earlier one has its name.
  None
};

/// A name that the model lacks is an `ErrorKind::Usage`. A shape or value that contradicts the
/// input's declaration is an `ErrorKind::Input`.
struct ImportOptions {
  /// Sizes for named dimensions. A placeholder stands for all the axes that have it.
  DimValues dims;
  /// Concrete shapes for inputs. They bind no names, so two inputs may differ in one that they
  /// share.
  llvm::StringMap<SmallVector<int64_t, 4>> shapes;
  /// Inputs that become constants. They stay in the signature, unused and with the value's shape.
  llvm::StringMap<Tensor> values;
  /// Inputs that become constants and leave the signature. Their shapes fix the names that they
  /// use.
  llvm::StringMap<Tensor> bound;
  /// Optional inputs that join the signature, behind the others, in place of their initializers.
  llvm::StringSet<> replaced;
  Namesakes namesakes = Namesakes::Named;
  /// Whether to guess that a size from data does not broadcast, which gives faster kernels.
  bool guessesSizes = true;
};

/// A verified module, or what must be known first. Once that is given, more may be asked for.
struct Imported {
  /// Null if either list has an entry.
  mlir::OwningOpRef<ModuleOp> module;
  /// Inputs whose values decide a rank or an axis, in the graph's order.
  SmallVector<std::string> neededValues;
  /// Inputs that declare no rank, or whose dimensions decide something that must be a number.
  SmallVector<std::string> neededShapes;
  /// The first node that needs either: `node "Squeeze_3" (Squeeze, opset 13)`.
  std::string neededBy;
  /// The branches of Ifs that could not be imported. A call that takes one compiles again.
  int64_t droppedBranches = 0;
};

/// Where every input's shape is concrete the module guards only sizes from data, and what would
/// have failed another guard is an `ErrorKind::Model` that names the node.
Expected<Imported> import(Context &context, const Model &model, const ImportOptions &options = {});

} // namespace tw::onnx
