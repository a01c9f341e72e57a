#!/bin/sh
# Downloads a released deja for this system, verifies its checksum, and installs it.
# Usage: sh install.sh [--from URL] [--to FOLDER]
set -eu

# The release workflow puts the address of the release here.
release_url=
destination=$HOME/.local/bin

fail() {
    echo "install.sh: $*" >&2
    exit 1
}

find_target() {
    case $(uname -m) in
    x86_64 | amd64) processor=x86_64 ;;
    aarch64 | arm64) processor=aarch64 ;;
    *) return 1 ;;
    esac
    case $(uname -s) in
    Linux) echo "$processor-unknown-linux-gnu" ;;
    Darwin) echo "$processor-apple-darwin" ;;
    MINGW* | MSYS*) echo x86_64-pc-windows-msvc ;;
    *) return 1 ;;
    esac
}

download() {
    curl --fail --silent --show-error --location --proto-redir =https --output "$scratch/$1" "$release_url/$1" ||
        fail "cannot download $release_url/$1"
}

sha256() {
    if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}

main() {
    while [ $# -gt 0 ]; do
        case $1 in
        --from) release_url=${2:?needs a URL} ;;
        --to) destination=${2:?needs a folder} ;;
        *) fail "unknown argument $1; usage: sh install.sh [--from URL] [--to FOLDER]" ;;
        esac
        shift 2
    done
    [ -n "$release_url" ] || fail "this copy belongs to no release; pass --from with the address of a release's files"
    release_url=${release_url%/}
    command -v curl >/dev/null || fail "curl is not installed"
    from_source="build deja with \`cargo install\`"
    target=$(find_target) || fail "there is no build for $(uname -sm); $from_source"
    case $target in
    *windows*) program=deja.exe ;;
    *) program=deja ;;
    esac

    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    trap 'exit 1' HUP INT TERM
    download SHA256SUMS
    line=$(grep -E "^[0-9a-f]{64} [ *]deja-[A-Za-z0-9.+-]+-$target\.tar\.gz$" "$scratch/SHA256SUMS" | head -n 1)
    [ -n "$line" ] || fail "the release has no build for $target; $from_source"
    package=${line##*[ *]}
    download "$package"
    [ "$(sha256 <"$scratch/$package")" = "${line%% *}" ] ||
        fail "$package does not match its checksum, so nothing was installed; try again"

    (cd "$scratch" && tar -xzf "$package")
    mkdir -p "$destination"
    # The old program stays until the new one is known to run, and a running one is not written to.
    staged=$destination/.new-$program
    trap 'rm -rf "$scratch" "$staged"' EXIT
    cp "$scratch/${package%.tar.gz}/$program" "$staged"
    chmod 755 "$staged"
    version=$("$staged" --version) || fail "the build for $target does not run on this system; $from_source"
    mv -f "$staged" "$destination/$program"

    echo "Installed $version in $destination."
    case :$PATH: in
    *:"$destination":*) ;;
    *) echo "Add that folder to your PATH." ;;
    esac
    echo "Run \`deja install --auto\` to set up your agents."
}

# A download of this script that breaks off never gets this far.
main "$@"
