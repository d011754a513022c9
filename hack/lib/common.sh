# shellcheck shell=bash
# Sourced first by every script in hack/.

ROOT=$(readlink -f "${BASH_SOURCE[0]%/*}/../..")
# Programs that the scripts fetch for themselves.
TOOLS=${IPKEEPER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/ipkeeper/bin}
export ROOT IPKEEPER_TOOLS=$TOOLS PATH="$TOOLS:$PATH:/usr/sbin:/sbin"

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
have() { command -v "$1" >/dev/null; }

die() {
    say "$*"
    exit 1
}

# wait_for SECONDS WHAT CMD...
wait_for() {
    local deadline=$((SECONDS + $1)) what=$2
    shift 2
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "timed out waiting for $what"
        sleep 0.2
    done
}

# This machine's architecture, as images and Go releases name it.
host_arch() {
    case $(uname -m) in
    x86_64) echo amd64 ;;
    aarch64) echo arm64 ;;
    *) die "only x86_64 and aarch64 are supported" ;;
    esac
}

version() { sed -n '/^\[workspace.package\]/,/^$/s/^version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml"; }

# cargo_output PROFILE-FOLDER [TARGET]: where cargo puts the binaries.
cargo_output() {
    echo "${CARGO_TARGET_DIR:-$ROOT/target}/${2:-$(rustc --print host-tuple)}/$1"
}

# Prints the comment at the head of the script, and exits with the status given.
usage_and_exit() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&$(($1 ? 2 : 1))
    exit "$1"
}

# Where hack/build leaves the binaries for an architecture.
dist_folder() { if [[ $1 == "$(host_arch)" ]]; then echo "$ROOT/dist"; else echo "$ROOT/dist/$1"; fi; }
