#!/usr/bin/env bash
# archive.sh BINARY TARGET FOLDER: packs a release, laid out to be unpacked into ~/.local or /usr/local.
set -euo pipefail

binary=$1 target=$2 folder=$3
version=$("$binary" --version)
name=aidd-${version#aidd }-$target
root=$folder/$name
share=$root/share

mkdir -p "$root/bin" "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/aidd}
cp "$binary" "$root/bin/aidd"
"$binary" completions bash > "$share/bash-completion/completions/aidd"
"$binary" completions zsh > "$share/zsh/site-functions/_aidd"
"$binary" completions fish > "$share/fish/vendor_completions.d/aidd.fish"
"$binary" man --out-dir "$share/man/man1"
cp -R "$(dirname "$0")"/../../{LICENSE,README.md,docs,specs} "$share/doc/aidd"
tar -C "$folder" -czf "$root.tar.gz" "$name"
