# Everything needed to build and run Rectifier. `make` installs it into .deps/build.
name: rectifier
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14.4
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - onednn=3.13.*=*threadpool*
  - libhwy=1.4
  - libopencv=4.13.*=headless*
  - libblas=*=*netlib
  - libheif=1.19.*=*lgpl*
  - libjpeg-turbo=3.2
  - libpng=1.6
  - libarchive=3.8.7=lgpl*  # the other build links LZO, which is under the GPL
  - zlib=1.3
  - xxhash=0.8
  - cli11=2.7
  - tomlplusplus=3.3
  - nlohmann_json=3.12
  - fmt=12.2
  - libprotobuf=6.33
  - libcurl=8
  - openssl=3
  - openmpi=5.0
  - gtest=1.18
  - python=3.14  # its headers, and the packaging scripts
  - hatchling=1.32
  - patchelf=0.19
