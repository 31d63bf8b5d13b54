#!/usr/bin/env bash
# usage: download.sh URL FILE
# FILE appears only once it is whole.
set -euo pipefail
if type -P curl >/dev/null; then
  curl --fail --location --silent --show-error --retry 2 --output "$2.partial" "$1"
elif type -P wget >/dev/null; then
  wget --no-verbose --tries 3 --output-document "$2.partial" "$1"
else
  echo "Downloading $1 needs curl or wget; install one of them." >&2
  exit 1
fi
mv "$2.partial" "$2"
