#!/bin/sh
# Usage: libraries.sh PKGLIBDIR BUILD_NAME laser.so engine.so [jit.so] [lake.so] [ARROW_FILE...]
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
	install -m "$1" "$2" "$3.$$"
	mv -f "$3.$$" "$3"
}

link() {
	ln -s "$1" "$2.$$"
	mv -fT "$2.$$" "$2"
}

digest=$(for file; do case $file in *.so) cat "$file" ;; esac done | sha256sum | cut -c1-12)
stem=$name@$digest

install -d -m 755 "$engines"
for file; do
	case $file in
	*.so)
		place 755 "$file" "$engines/$stem.${file##*/}"
		;;
	*)
		install -d -m 755 "$engines/arrow"
		cmp -s "$file" "$engines/arrow/${file##*/}" || place 644 "$file" "$engines/arrow/${file##*/}"
		;;
	esac
done
link "$stem.engine.so" "$engines/$name.so"
link "$stem.engine.so" "$engines/latest"
place 755 "$loader" "$libdir/laser.so"
