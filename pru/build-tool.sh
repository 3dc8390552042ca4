#!/bin/sh
# Builds one part of the GNU toolchain for the PRU from a source archive.
#   build-tool.sh ARCHIVE PREFIX PART...      PART is gas, ld or sim
# The tools are built without optimisation, because compiling them takes far longer than running them.
set -eu
archive=$1 prefix=$2
shift 2
if [ ! -f "$archive" ]; then
    echo "$archive: not found. Run 'make system-packages' to install Debian's sources." >&2
    exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
echo "Building $* for the PRU into $prefix. This is done once."
mkdir "$work/source" "$work/build"
cd "$work/build"
tar -xf "$archive" -C ../source --strip-components=1 --exclude='*/testsuite/*/*' --exclude='*/gold'
unset MAKEFLAGS
export CONFIG_SHELL=/bin/sh
run() { "$@" >>log 2>&1 || { tail -n 40 log >&2; exit 1; }; }
run ../source/configure --target=pru-elf --prefix="$prefix" --enable-sim \
    --disable-binutils --disable-gdb --disable-gdbserver --disable-gprof --disable-gprofng --disable-libctf \
    --disable-plugins --disable-nls --disable-werror --disable-dependency-tracking --without-zstd \
    CFLAGS='-O0 -w -pipe' MAKEINFO=true
for part; do
    run make -j"$(nproc)" MAKEINFO=true "all-$part"
    run make MAKEINFO=true "install-$part"
done
