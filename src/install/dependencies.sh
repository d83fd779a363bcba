#!/bin/sh
# Usage: dependencies.sh [build] [test] [lint] [peers] [jdbc] [deb] [pgxn] [arm64] [sqlsmith]
#
# Installs whatever is missing for each purpose: Debian's packages, as root or through sudo, and
# for the tests Python's packages in .venv.
set -eu

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
	missing=
	for package; do
		dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
			missing="$missing $package"
	done
	[ -n "$missing" ] || return 0
	echo "Installing$missing"
	as_root apt-get update -qq
	# shellcheck disable=SC2086
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
}

pip_install() {
	echo "Installing $*"
	.venv/bin/python -m pip install -q --disable-pip-version-check "$@"
}

# Debian has no Arrow, but Apache's own wheel brings the C++ libraries and their headers.
get_arrow() {
	install_packages g++ pkgconf
	if pkg-config 'parquet >= 27' arrow-s3 || [ -d .arrow/pyarrow ]; then return; fi
	python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
	echo "Installing Apache Arrow in .arrow"
	python3 -m pip install -q --disable-pip-version-check --no-deps --only-binary :all: \
		--target .arrow pyarrow==27.0.0
}

for_build() {
	install_packages gcc libc6-dev make libzstd-dev llvm-dev
	[ "${ARROW:-}" = none ] || get_arrow
	[ "${PG_CONFIG:-pg_config}" = pg_config ] || return 0

	# The headers go with the newest server here, or else with the distribution's own.
	install_packages postgresql-common
	major=$(dpkg-query -W -f '${Status} ${Package}\n' 'postgresql-[0-9][0-9]' 2>/dev/null |
		sed -n 's/.*ok installed postgresql-//p' | tail -n 1)
	major=${major:-$(/usr/share/postgresql-common/supported-versions | tail -n 1)}
	install_packages "postgresql-$major" "postgresql-server-dev-$major"
}

for_test() {
	install_packages locales procps python3-venv
	# An upgrade of the C library keeps only the locales that this file lists.
	if ! locale -a | grep -qx en_US.utf8; then
		echo 'en_US.UTF-8 UTF-8' | as_root tee -a /etc/locale.gen >/dev/null
		as_root locale-gen --keep-existing
	fi
	[ -x .venv/bin/pip ] || python3 -m venv .venv
	if ! cmp -s test/requirements.txt .venv/requirements.txt; then
		pip_install -r test/requirements.txt
		cp test/requirements.txt .venv/requirements.txt
	fi

	# This old DuckDB has the TPC's queries and the TPC-DS generator built in.
	[ -d .venv/tpc/duckdb ] || pip_install --target .venv/tpc duckdb==0.10.2
}

for_lint() {
	install_packages clang-format clang-tidy shellcheck
}

for_sqlsmith() {
	install_packages sqlsmith
}

for_peers() {
	pip_install chdb tableauhyperapi
}

for_jdbc() {
	command -v javac >/dev/null || install_packages default-jdk-headless
	install_packages libpostgresql-jdbc-java
}

for_pgxn() {
	install_packages git pgxnclient
}

for_deb() {
	install_packages build-essential debhelper fakeroot postgresql-server-dev-all
}

for_arm64() {
	dpkg --print-foreign-architectures | grep -qx arm64 || as_root dpkg --add-architecture arm64
	install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross libzstd-dev:arm64 qemu-user
}

for purpose; do
	"for_$purpose"
done
