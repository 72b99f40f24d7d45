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
  - nanobind=2.12
  - nlohmann_json=3.12
  - range-v3=0.12
  # Building
  - ccache=4
  - cmake=4
  - cxx-compiler=2.0
  - gxx=15
  - meson=1.12
  - meson-python=0.20
  - mold=2.40
  - ninja=1.13
  - patchelf=0.19
  - pkg-config
  - pytorch=2.13=cpu*
  - torchvision=0.28
  # Testing and linting
  - catch2=3.16
  - clang-22=22.1
  - clang-tools=22.1
  - compiler-rt22=22.1
  - graphviz=14.1
  - mypy=2.3
  - onnx=1.22
  - onnxruntime=1.26=*cpu
  - pytest=9.1
  - pytest-xdist=3.8
  - ruff=0.16
  - time=1.10
  - pip
  - pip:
      - auditwheel==6.8.2
      - diffusers==0.43.0
      - expecttest==0.3.0
      - onnxscript==0.7.2
      - onnxsim==0.8.1
      - onnxslim==0.1.98
      - torchao==0.18.0
      - transformers==5.27.1
