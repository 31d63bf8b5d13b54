# What the parity tests and the benchmarks compare Rectifier with. `make test` and `make bench`
# install it into .deps/peers.
name: rectifier-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - gperftools=2.18  # allocators that the rival may be faster with
  - libjemalloc=5.3
  - pip:
      - faiss-cpu==1.16.1
      - numpy==2.4.6
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - onnxscript==0.7.2  # PyTorch's exporter needs it
      - opencv-python-headless==5.0.0.93
      - openvino==2026.5.1
      - pillow==13.0.0
      - playwright==1.66.1
      - pytest==9.2.0
      - safetensors==0.8.0
      - scikit-learn==1.9.1
      - tensorboard==2.21.0
      - timm==1.0.32
      - torch==2.16.0
      - torchvision==0.29.2
