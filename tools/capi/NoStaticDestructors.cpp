// One thread may call `exit` while another compiles, and LLVM's static objects would be destroyed
// under it. The libraries that hold the compiler are linked with --wrap=__cxa_atexit, so their
// static destructors are registered here, and never run. The host's own are not affected.

using Destructor = void(void *);

/// `std::ios_base::Init::~Init`. Each file that includes <iostream> has such an object, and the
/// host's `std::cout` is flushed only when the last of them is destroyed.
Destructor releaseStreams asm("_ZNSt8ios_base4InitD1Ev");

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names.
extern "C" int __real___cxa_atexit(Destructor *, void *, void *);

extern "C" int __wrap___cxa_atexit(Destructor *destructor, void *object, void *library) {
  return destructor == releaseStreams ? __real___cxa_atexit(destructor, object, library) : 0;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
