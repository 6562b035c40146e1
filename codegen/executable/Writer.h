// From executables to the bytes of a .twm file.

#pragma once

#include "ir/dialect/Dialect.h"
#include "runtime/file/Format.h"

namespace tw {

/// The bytes depend on nothing but the package's contents. Equal weights are stored once.
class PackageBytes {
public:
  /// It copies no weight, so `package` must outlive it.
  explicit PackageBytes(const rt::Package &package);
  PackageBytes(const PackageBytes &) = delete;
  PackageBytes &operator=(const PackageBytes &) = delete;

  ArrayRef<StringRef> parts() const { return pieces; }

private:
  /// The header and the index.
  std::string head;
  SmallVector<StringRef> pieces;
};

Error savePackage(const rt::Package &package, StringRef path);

} // namespace tw
