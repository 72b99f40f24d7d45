# The tests and the benchmarks.
channels:
  - conda-forge
dependencies:
  - catch2=3.16
  # Tests build users' programs with it, as most users will.
  - gxx=15
  - onnx=1.22
  - pytest=9.1
  - pytest-xdist=3.8
  - time=1.10
  - pip
  - pip:
      - diffusers==0.43.0
      - expecttest==0.3.0
      - onnxscript==0.7.2
      - onnxsim==0.8.1
      - onnxslim==0.1.98
      - torchao==0.18.0
      - transformers==5.27.1
