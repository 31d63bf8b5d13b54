#!/usr/bin/env bash
# usage: install_environment.sh FILE FOLDER
# Installs the conda environment that FILE describes into FOLDER, unless it is already there.
set -euo pipefail
file=$1
folder=$(realpath -m "$2")
installed=$folder/installed.yml

if cmp -s "$file" "$installed"; then exit 0; fi

fetch_micromamba() {
  local platform release=https://github.com/mamba-org/micromamba-releases/releases/latest/download
  case "$(uname -s)-$(uname -m)" in
    Linux-x86_64) platform=linux-64 ;;
    Linux-aarch64) platform=linux-aarch64 ;;
    *) echo "Rectifier builds on Linux, on x86-64 or Arm64; this is $(uname -sm)." >&2 && exit 1 ;;
  esac
  mkdir -p "$(dirname "$1")"
  "$(dirname "$0")/download.sh" "$release/micromamba-$platform" "$1"
  chmod +x "$1"
}

installer=$(type -P micromamba || type -P mamba || type -P conda || true)
if [[ -z $installer ]]; then
  installer=$(dirname "$folder")/micromamba
  [[ -x $installer ]] || fetch_micromamba "$installer"
  export MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$installer-packages}
fi

echo "Installing $file into $2"
export CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true
if [[ -f $installed ]]; then
  "$installer" env update --quiet --file "$file" --prefix "$folder"
else
  rm -rf "$folder" # what an interrupted install left
  "$installer" env create --quiet --file "$file" --prefix "$folder"
fi
cp "$file" "$installed"
