# What makes the packages work on more machines. `./dev setup` installs it in .venv-packages.
dependencies:
  # The oldest Python whose stable ABI nanobind supports, and what its wheel is tested with.
  - python=3.12
  - ml_dtypes=0.5
  - numpy=2.4
  # An old glibc, and a libstdc++ that can be linked into a library for it.
  - sysroot_linux-64=2.28
  - libgcc-devel_linux-64=12.4
  - libstdcxx-devel_linux-64=12.4
