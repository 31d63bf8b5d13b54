# Everything needed to build and run Rectifier. `make` installs it into .deps/build.
name: rectifier
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14
  - cmake>=3.28
  - ninja
  - ccache
  - pkg-config
  - onednn=3.13.*=*threadpool*
  - libhwy=1.4
  - libopencv=4.13.*=headless*
  - libblas=*=*netlib
  - libheif=*=*lgpl*
  - libjpeg-turbo
  - libarchive
  - zlib
  - xxhash
  - cli11
  - tomlplusplus
  - nlohmann_json
  - fmt
  - indicators
  - gtest
