#include "codegen/driver/Answers.h"

#include "ir/support/Try.h"

namespace tw {

Expected<mlir::OwningOpRef<ModuleOp>> importWithAnswers(Context &context, const onnx::Model &model,
                                                        onnx::ImportOptions options,
                                                        Answer answer) {
  while (true) {
    onnx::Imported imported = TW_TRY(onnx::import(context, model, options));
    if (imported.module)
      return std::move(imported.module);
    size_t answers = options.shapes.size() + options.values.size();
    TW_TRY(answer(imported, options));
    if (options.shapes.size() + options.values.size() == answers)
      return makeError(ErrorKind::Internal, "the importer asks for inputs that it was given");
  }
}

} // namespace tw
