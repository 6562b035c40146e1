// The generated code of the dialect's attributes, the schedules among them.

#include "ir/dialect/Schedules.h"
#include "ir/dialect/Syntax.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#define GET_ATTRDEF_CLASSES
#include "ir/dialect/Attrs.cpp.inc"

namespace tw {

void TwDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/dialect/Attrs.cpp.inc"
      >();
}

ArrayRef<Expr> ExprsAttr::getValues() const { return getImpl()->values; }

} // namespace tw
