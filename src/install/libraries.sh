#!/bin/sh
# Usage: libraries.sh PKGLIBDIR BUILD_NAME laser.so engine.so [jit.so] [lake.so]
#
# Installs the libraries in a way that is safe on a running server. Overwriting a mapped library
# would crash it, so every file arrives by a rename. dlopen() answers a known path with the code
# that it already has, so an engine's file name holds a digest of its contents.
set -eu

libdir=$1 name=$2 loader=$3
shift 3
engines=$libdir/laser

if [ "$(LC_ALL=C expr "x$name" : 'x[A-Za-z0-9][A-Za-z0-9_.+~-]\{0,62\}$')" = 0 ]; then
	echo "LASER_BUILD must be 1 to 63 letters, digits or _.+~- and start with a letter or digit" >&2
	exit 1
fi

place() {
	install -m 755 "$1" "$2.$$"
	mv -f "$2.$$" "$2"
}

link() {
	ln -s "$1" "$2.$$"
	mv -fT "$2.$$" "$2"
}

stem=$name@$(cat "$@" | sha256sum | cut -c1-12)
install -d -m 755 "$engines"
for library; do
	place "$library" "$engines/$stem.${library##*/}"
done
link "$stem.engine.so" "$engines/$name.so"
link "$stem.engine.so" "$engines/latest"
place "$loader" "$libdir/laser.so"
