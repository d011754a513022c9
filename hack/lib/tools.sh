# shellcheck shell=bash
# Installs missing programs: system packages with apt-get, all else into $TOOLS.

KUBERNETES_VERSION=1.34.3
ETCD_VERSION=3.5.16
CONTAINERD2_VERSION=2.1.9

# need_packages DEBIAN-PACKAGE...
need_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    if ! have apt-get; then
        say "no apt-get here, so assuming that you have the equivalents of: $*"
        return
    fi
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    if ! { "${apt[@]}" update && "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null; }; then
        die "could not install them: run 'apt-get install ${missing[*]}' as root"
    fi
}

have_all() {
    local program
    for program; do have "$program" || return; done
}

# from_conda "PACKAGE..." PROGRAM...: fails if there is no conda or it lacks the packages.
from_conda() {
    local packages prefix=$TOOLS/.conda-$2 conda program
    read -ra packages <<<"$1"
    shift
    conda=$(command -v micromamba || command -v conda) || return
    say "installing $* from conda-forge"
    mkdir -p "$TOOLS"
    rm -rf "$prefix"
    "$conda" create -qy -p "$prefix" --override-channels -c conda-forge "${packages[@]}" >/dev/null || return
    for program; do ln -sf "$prefix/bin/$program" "$TOOLS/$program"; done
}

# need_conda "PACKAGE..." PROGRAM...
need_conda() {
    have_all "${@:2}" || from_conda "$@" ||
        die "${*:2} is missing: put it in PATH, or install micromamba or conda to have it fetched"
}

# from_debian SUITE PACKAGE FOLDER PROGRAM...: takes programs from another Debian release, leaving
# the system's packages and lists alone. Fails unless the first of them runs here.
from_debian() (
    local suite=$1 package=$2 folder=$3 keyring=/usr/share/keyrings/debian-archive-keyring.gpg scratch apt
    shift 3
    have apt-get && [[ -f $keyring ]] || exit
    say "installing $1 from Debian $suite"
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" && mkdir -p lists/partial "$folder" || exit
    echo "deb [signed-by=$keyring] http://deb.debian.org/debian $suite main" >sources.list
    apt=(apt-get -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o APT::Sandbox::User=root
        -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false)
    "${apt[@]}" update && "${apt[@]}" download "$package" && dpkg-deb -x ./*.deb . &&
        cd usr/bin && "./$1" --version >/dev/null && install "$@" "$folder"
)

# download URL CHECKSUMS-URL FILE: checks the file against the SHA-256 published beside it.
download() {
    local sums sum
    say "downloading $1"
    if ! { sums=$(curl -fsSL "$2") && curl -fsSL -o "$3" "$1"; }; then die "could not download $1"; fi
    sum=$(sha256sum <"$3" | cut -d' ' -f1)
    grep -q "^$sum" <<<"$sums" || die "$1 does not match its checksum in $2"
}

# from_archive URL CHECKSUMS-URL FOLDER PROGRAM...: the programs lie one folder deep in a tarball.
from_archive() (
    local scratch
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    download "$1" "$2" "$scratch/archive"
    mkdir -p "$3"
    cd "$scratch" && tar -xzf archive --strip-components=1 && install "${@:4}" "$3"
)

need_kubernetes() {
    local programs=(kubectl kubelet kube-{apiserver,controller-manager,scheduler,proxy}) program url
    have_all "${programs[@]}" && return
    from_conda "$(echo kubernetes-{server,node,client}="$KUBERNETES_VERSION")" "${programs[@]}" && return
    mkdir -p "$TOOLS"
    for program in "${programs[@]}"; do
        url=https://dl.k8s.io/release/v$KUBERNETES_VERSION/bin/linux/$(host_arch)/$program
        download "$url" "$url.sha256" "$TOOLS/.download"
        chmod +x "$TOOLS/.download"
        mv "$TOOLS/.download" "$TOOLS/$program"
    done
}

# Before 3.5, the API server cannot stream lists or serve them from its cache.
need_etcd() {
    local url=https://github.com/etcd-io/etcd/releases/download/v$ETCD_VERSION
    if have etcd && [[ $(etcd --version) != *"etcd Version: 3."[0-4].* ]]; then return; fi
    from_debian trixie etcd-server "$TOOLS" etcd ||
        from_archive "$url/etcd-v$ETCD_VERSION-linux-$(host_arch).tar.gz" "$url/SHA256SUMS" "$TOOLS" etcd
}

need_containerd2() {
    local folder=$TOOLS/containerd2 programs=(containerd containerd-shim-runc-v2 ctr) url
    [[ ! -x $folder/ctr ]] || return 0
    url=https://github.com/containerd/containerd/releases/download/v$CONTAINERD2_VERSION
    url+=/containerd-static-$CONTAINERD2_VERSION-linux-$(host_arch).tar.gz
    from_debian sid containerd "$folder" "${programs[@]}" ||
        from_archive "$url" "$url.sha256sum" "$folder" "${programs[@]}"
}

need_helm() {
    local url
    url=https://get.helm.sh/helm-v3.19.0-linux-$(host_arch).tar.gz
    have helm || from_conda kubernetes-helm helm || from_archive "$url" "$url.sha256sum" "$TOOLS" helm
}

need_rust() {
    have cargo || die "cargo is missing: install Rust from https://rustup.rs"
    have cc || need_packages gcc libc6-dev
}

# Builds the dev profile, unless IPKEEPER_BINARIES names a folder of binaries already.
need_binaries() {
    [[ -z ${IPKEEPER_BINARIES:-} ]] || return 0
    need_rust
    # With the tests' features, so that every script shares one build of the dependencies.
    (cd "$ROOT" && cargo build --locked --workspace --bins --test scenarios)
    IPKEEPER_BINARIES=$(cargo_output debug)
    export IPKEEPER_BINARIES
}
