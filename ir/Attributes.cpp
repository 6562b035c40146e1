// The generated code of the dialect's attributes, the schedules among them.

#include "ir/Schedules.h"
#include "ir/Syntax.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#define GET_ATTRDEF_CLASSES
#include "ir/Attrs.cpp.inc"

namespace tw {

void TwDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/Attrs.cpp.inc"
      >();
}

ArrayRef<Expr> ExprsAttr::getValues() const { return getImpl()->values; }

} // namespace tw
