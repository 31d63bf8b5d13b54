#!/usr/bin/env bash
# usage: get_fashion_mnist.sh FOLDER
# Puts Fashion-MNIST (Zalando Research, MIT licence) into FOLDER, without needing root.
set -euo pipefail
folder=$1
packaged=usr/share/datasets/fashion-mnist
makers=https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion

# Of the unpacked bytes, because Debian packs the files anew.
declare -A sha256=(
  [train-images-idx3-ubyte.gz]=c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
  [train-labels-idx1-ubyte.gz]=bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
  [t10k-images-idx3-ubyte.gz]=5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  [t10k-labels-idx1-ubyte.gz]=0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
)

is_complete() {
  for name in "${!sha256[@]}"; do
    [[ -f $1/$name && $(gzip -dc "$1/$name" | sha256sum) == "${sha256[$name]}"* ]] || return 1
  done
}

take_from() {
  is_complete "$1" && mkdir -p "$folder" && cp "$1"/*-ubyte.gz "$folder"
}

# Where apt has no package lists yet, it gets private ones.
unpack_debian_package() (
  type -P apt-get >/dev/null && cd "$scratch" && mkdir -p lists/partial || exit 1
  private=(-o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch")
  apt-get download dataset-fashion-mnist ||
    { apt-get "${private[@]}" update && apt-get "${private[@]}" download dataset-fashion-mnist; } ||
    exit 1
  dpkg-deb --extract dataset-fashion-mnist_*.deb .
) >/dev/null 2>&1

download_from_makers() {
  for name in "${!sha256[@]}"; do
    "$(dirname "$0")/download.sh" "$makers/$name" "$scratch/$name" || return 1
  done
}

if is_complete "$folder" || take_from "/$packaged"; then exit 0; fi

echo "Getting Fashion-MNIST (30 MB)"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if unpack_debian_package && take_from "$scratch/$packaged"; then exit 0; fi
if download_from_makers && take_from "$scratch"; then exit 0; fi
echo "Cannot get Fashion-MNIST with the right checksums; put its four .gz files into $folder." >&2
exit 1
