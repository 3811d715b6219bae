#!/bin/sh
# Finds and installs the programs that tests, the demo and the linter need.
#
#   tools.sh path PROGRAM          print where it is
#   tools.sh install [PROGRAM...]  install those that are missing; by default, all that make test needs
#
# The order of the search is the test harness's: KUBEBUILDER_ASSETS, PATH, .tools.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
prefix=$root/.tools/conda
stock_ccm=aws-cloud-controller-manager
all="kube-apiserver etcd kubectl helm moto_server golangci-lint promtool $stock_ccm"

fail() {
	echo "$*" >&2
	exit 1
}

packages_of() {
	case $1 in
	kube-apiserver | kubelet) echo kubernetes-server=1.34.3 ;;
	buildah) echo buildah=1.43.0 netavark=1.17.2 ;;
	runc) echo runc=1.4.1 ;;
	etcd) echo etcd=3.4.16 ;;
	kubectl) echo kubernetes-client=1.34.3 ;;
	helm) echo kubernetes-helm=4.2.0 ;;
	moto_server) echo moto=5.1.22 flask=3.1.3 flask-cors=6.0.2 ;;
	golangci-lint) echo golangci-lint=2.12.2 ;;
	*) fail "unknown program $1; known: $all" ;;
	esac
}

locate() (
	PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH:$prefix/bin:$root/.tools/bin
	command -v "$1"
)

install_packages() {
	command -v micromamba >/dev/null ||
		fail "micromamba is needed to install $*. Install it, or put these programs on PATH."
	verb=create
	[ ! -d "$prefix/conda-meta" ] || verb=install
	echo "Installing $* into .tools/conda"
	micromamba "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

# unpack_package takes a program that conda-forge lacks from the first of the system's packages
# that exists. That needs no root, and unlike an installation it starts no daemon.
unpack_package() (
	program=$1
	shift
	advice="Put $program on PATH."
	command -v apt-get >/dev/null || fail "$program can be fetched only with apt-get. $advice"
	echo "Unpacking $program into .tools/bin"
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	mkdir -p lists/partial cache "$root/.tools/bin"
	# The hooks would tidy the system's own cache.
	cat >apt.conf <<-EOF
		Dir::State::Lists "$work/lists";
		Dir::Cache "$work/cache";
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
	EOF
	# One broken source fails the update, and need not be the one that has the package.
	apt-get -qq -c apt.conf update >log 2>&1 || true
	for package; do
		if apt-get -qq -c apt.conf download "$package" >>log 2>&1; then
			dpkg-deb -x "$package"_*.deb files
			find files -type f -path '*bin/*' \( -name "$program*" -o -name ctr \) -exec mv {} "$root/.tools/bin" \;
			return
		fi
	done
	cat log >&2
	fail "apt-get could not fetch $program. $advice"
)

# build_program takes the program's name, its module below test/tools, and its package.
build_program() {
	echo "Building $1 into .tools/bin"
	CGO_ENABLED=0 go -C "$root/test/tools/$2" build -o "$root/.tools/bin/$1" "$3"
}

install_missing() {
	packages=
	for program; do
		if locate "$program" >/dev/null; then
			continue
		elif [ "$program" = promtool ]; then
			unpack_package promtool promtool prometheus # Newer releases have split it off.
		elif [ "$program" = containerd ]; then
			unpack_package containerd containerd
		elif [ "$program" = busybox ]; then
			unpack_package busybox busybox-static
		elif [ "$program" = "$stock_ccm" ]; then
			build_program "$program" . "k8s.io/cloud-provider-aws/cmd/$stock_ccm"
		elif [ "$program" = azure-cloud-controller-manager ]; then
			build_program "$program" azure sigs.k8s.io/cloud-provider-azure/cmd/cloud-controller-manager
		elif [ "$program" = azure-cloud-node-manager ]; then
			build_program "$program" azure sigs.k8s.io/cloud-provider-azure/cmd/cloud-node-manager
		elif [ "$program" = azure-node-controllers ]; then
			build_program "$program" azure .
		elif [ "$program" = gce-cloud-controller-manager ]; then
			build_program "$program" gce .
		else
			packages="$packages $(packages_of "$program")"
		fi
	done
	# shellcheck disable=SC2086 # One word per package.
	[ -z "$packages" ] || install_packages $packages
	for program; do
		locate "$program" >/dev/null || fail "$program is still missing. Remove .tools and try again."
	done
}

case ${1:-} in
path) locate "$2" || fail "$2 is missing: run make tools" ;;
install)
	shift
	# shellcheck disable=SC2086 # One word per program.
	[ $# -gt 0 ] || set -- $all
	install_missing "$@"
	;;
*) fail "usage: $0 path PROGRAM | install [PROGRAM...]" ;;
esac
