// The `tw` dialect itself.

#ifndef TW_BASE
#define TW_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/DialectBase.td"

def Tw_Dialect : Dialect {
  let name = "tw";
  let cppNamespace = "::tw";
  let summary = "Tensor graphs with symbolic dimensions, and the kernels that they fuse into";
  let description = [{
    A module holds one `tw.graph`. At first its ops work on whole tensors. Fusion moves that work
    into `tw.kernel`s beside the graph, and leaves a list of `tw.launch`es in the graph. Tiling then
    gives each kernel a schedule. The text of every stage is a model that `tenweld` can run.

    An op's location names the source node that it came from, and errors use that name.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    /// The folder that relative paths of weights in IR text start from.
    std::string weightFolder;
    /// The files that IR text has named, so that all weights come from one version of each.
    llvm::StringMap<std::weak_ptr<InputFile>> weightFiles;

  private:
    void registerAttributes();

  public:
  }];
}

#endif // TW_BASE
