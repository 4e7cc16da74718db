#!/usr/bin/env bash
# sysroot.sh FOLDER PACKAGE...
# Unpacks Debian's arm64 packages, with what they depend on, into FOLDER. apt keeps its lists and
# downloads there too, so the host's own packages and architectures stay as they are.
set -euo pipefail
mkdir -p "$1"/apt/{lists,archives}/partial
root=$(realpath "$1")
shift

touch "$root/apt/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
     -o "Dir::State=$root/apt" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt"
     -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends --yes "$@"
for package in "$root"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$root"
done
rm -r "$root/apt"

# An absolute link would lead out to the host's files.
find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
done
