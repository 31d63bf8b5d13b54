#!/usr/bin/env bash
# Packs the program, its libraries, the GPU checks and some photos into dist/gpu-kit-<version>.tar.xz.
# usage: make gpu-kit PHOTOS=FOLDER    (a folder of class folders, or one with a `train` folder)
set -euo pipefail
cd "$(dirname "$0")/../.."

most_bytes=$((50 << 20))
most_photos=400
most_classes=10

stop() {
  echo "error: $1" >&2
  exit 2
}

# Takes from each class in turn, up to the count or until `room` bytes are used.
add_photos() {
  local from=$1 to=$2 room=$3 taken=0 size class photo
  while IFS=$'\t' read -r _ size class photo; do
    ((size <= room)) || continue
    mkdir -p "$to/$class"
    cp "$photo" "$to/$class/$taken.jpg"
    room=$((room - size - 256))
    ((++taken < most_photos)) || break
  done < <(
    find -L "$from" -mindepth 1 -maxdepth 1 -type d ! -name '.*' | sort | head -n $most_classes |
      while read -r folder; do
        find -L "$folder" -type f ! -name '.*' -iregex '.*\.jpe?g' -printf '%s\t%H\t%p\n' |
          sort -t $'\t' -k 3 | sed 's|\t[^\t]*/\([^\t]*\t\)|\t\1|' | nl -w 1
      done | sort -s -n -k 1,1
  )
  ((taken > 0)) || stop "$from has no class folders with JPEGs that fit; name another in PHOTOS."
  echo "$taken photos from $from"
}

[[ -f build/librectifier_cuda.so ]] ||
  stop "The CUDA module was not built; install the CUDA toolkit and cuDNN 9, and try again."
photos=${PHOTOS:-}
[[ -z $photos || -d $photos ]] || stop "PHOTOS=$photos is not a folder."
[[ -n $photos && -d $photos/train ]] && photos=$photos/train

name=gpu-kit-$(build/rectifier --version | grep -oE '[0-9][0-9.]*')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
kit=$work/$name
archive=dist/$name.tar.xz
mkdir -p "$kit"/{bench/gpu,share/doc/rectifier} dist

pack() { .deps/build/bin/python -m scripts.release pack "$work" "$archive"; }

staged=build/stage/archive
cp -r $staged/bin $staged/lib "$kit"
rm -r "$kit"/lib/{cmake,librectifier.so*}
cp -r $staged/share/doc/rectifier/licences "$kit/share/doc/rectifier"
cp bench/{__init__,torch_networks}.py "$kit/bench"
cp bench/gpu/*.py "$kit/bench/gpu"
cp bench/gpu/run LICENSE "$kit"
pack
if [[ -n $photos ]]; then
  add_photos "$photos" "$kit/photos" $((most_bytes - $(stat -c %s "$archive")))
  pack
else
  echo "No PHOTOS=FOLDER was given, so the kit will need --photos FOLDER on the host"
fi

size=$(stat -c %s "$archive")
((size < most_bytes)) || stop "$archive has $((size >> 20)) MiB, which is past the limit of 50."
echo "$archive: $((size >> 20)) MiB; on the host, unpack it and start $name/run"
