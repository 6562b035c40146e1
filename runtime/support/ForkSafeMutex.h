// A mutex that a child of `fork` never finds locked.

#pragma once

#include <mutex>

namespace tw::rt {

/// `fork` waits until no other thread holds it. So hold it briefly, and meanwhile neither make,
/// destroy nor lock another.
class ForkSafeMutex : public std::mutex {
public:
  ForkSafeMutex();
  ~ForkSafeMutex();

private:
  static void lockAll();
  static void unlockAll();

  /// In the list of all that exist.
  ForkSafeMutex *previous = nullptr, *next = nullptr;
  /// Set when the library is loaded, since a `fork` at any later moment must find it in place.
  static const int forkHandler;
};

} // namespace tw::rt
