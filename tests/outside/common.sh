# Helpers for the outside checks. Each script sources this file, and then runs in the project's folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
here=tests/outside
scratch=$(mktemp -d)
# Other programs are installed here once, and kept.
tools=$PWD/target/outside
mkdir -p "$tools"
# The ids of servers to stop at the end.
servers=()
trap 'kill "${servers[@]}" 2>/dev/null || true; rm -rf "$scratch"' EXIT
passed=0

# Installs the given Debian packages, unless they are installed already.
need() {
    local package missing=() as_root=()
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    # Two checks can run at once, but only one apt.
    flock "$tools/apt.lock" "${as_root[@]}" apt-get update -qq
    flock "$tools/apt.lock" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
}

# Installs a version of Rust from conda-forge into "$tools/rust-VERSION". Further arguments are more packages for it.
need_rust() {
    local prefix=$tools/rust-$1
    [[ -x $prefix/bin/rustc ]] || micromamba create -q -y -p "$prefix" -c conda-forge "rust=$1" "${@:2}"
}

# Installs a Rust for other platforms into "$cross_rust". conda-forge has all these parts of this version.
need_cross_rust() {
    local version=1.94.0
    cross_rust=$tools/rust-$version
    need_rust $version rust-src=$version rust-std-{aarch64-unknown-linux-gnu,aarch64-apple-darwin,x86_64-pc-windows-msvc}
}

# Installs a version of a Python package into "$tools/NAME-VERSION", unless it is there already.
need_python() {
    need python3-pip
    [[ -d $tools/$1-$2 ]] || python3 -m pip install --quiet --target "$tools/$1-$2" "$1==$2"
}

run() { cargo run --quiet --locked --all-features "$@"; }
pass() { passed=$((passed + 1)); }
finish() { echo "outside, $(basename "$0"): $passed passed, 0 failed"; }
