#include "codegen/jit/Answers.h"

namespace tw {

Expected<mlir::OwningOpRef<ModuleOp>> importWithAnswers(Context &context, const onnx::Model &model,
                                                        onnx::ImportOptions options,
                                                        Answer answer) {
  while (true) {
    Expected<onnx::Imported> imported = onnx::import(context, model, options);
    if (!imported)
      return imported.takeError();
    if (imported->module)
      return std::move(imported->module);
    size_t answers = options.shapes.size() + options.values.size();
    if (Error error = answer(*imported, options))
      return error;
    if (options.shapes.size() + options.values.size() == answers)
      return makeError(ErrorKind::Internal, "the importer asks for inputs that it was given");
  }
}

} // namespace tw
