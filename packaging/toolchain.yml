# What the packages are built with: a compiler for glibc 2.28, and libraries that need only their headers.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_linux-64=12.4
  - sysroot_linux-64=2.28
  - cli11=2.3.2
  - fmt=9.1
  - libboost-headers=1.83
  - nlohmann_json=3.11
  - xxhash=0.8
