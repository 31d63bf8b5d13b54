#!/usr/bin/env bash
# Trains prelu-tiny on Fashion-MNIST, scores it on the test set and classifies one picture.
set -euo pipefail
cd "$(dirname "$0")/.."
data=.deps/data/fashion-mnist
scripts/get_fashion_mnist.sh $data

number=1
while [[ -e runs/demo-$number ]]; do number=$((number + 1)); done
run=runs/demo-$number

show() {
  echo "\$ $*"
  "$@"
}

show build/rectifier train $data --model prelu-tiny --epochs 6 --out $run
show build/rectifier eval $run $data

# The first test image, an ankle boot (class 9): 784 bytes after the IDX file's 16-byte header.
picture=.deps/data/ankle-boot.pgm
{ printf 'P5 28 28 255\n' && head -c 800 <(gzip -dc $data/t10k-images-idx3-ubyte.gz) | tail -c 784; } >$picture
show build/rectifier predict $run $picture --top 3

echo "The report is $run/report.html"
