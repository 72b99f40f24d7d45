# What building and running suture need. ./dev adds the files of tools/environments when a command first needs them.
name: suture
channels:
  - conda-forge
dependencies:
  # libonnx 1.22 pairs with Python 3.11 only.
  - python=3.11
  # What suture links
  - libtorch=2.13
  - libonnx=1.22
  - libprotobuf=7.35
  # Only for its headers: the library that suture loads is that of the Python package onnxruntime.
  - onnxruntime-cpp=1.24=*cpu
  - cli11=2.7
  - fmt=12.1
  - libboost-headers=1.91
  - libzip=1.12
  - mimalloc=3.2
  - nlohmann_json=3.12
  - range-v3=0.12
  # What it loads or starts as it runs. The build also reads the schemas of the operators from PyTorch and torchvision.
  - graphviz=14.1
  - onnxruntime=1.26=*cpu
  - pytorch=2.13=cpu*
  - torchvision=0.28
  # Building
  - ccache=4
  - clangxx=22.1.0
  - libgcc-devel_linux-64=15
  - libstdcxx-devel_linux-64=15
  - meson=1.12
  - mold=2.40
  - ninja=1.13
  - pkg-config
  # The glibc of the libraries above, so that the wheel runs wherever they do.
  - sysroot_linux-64=2.17
