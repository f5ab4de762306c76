# `./dev port musl` and `./dev port wraps`: Linux without glibc, and without Debian's libraries. Sourced by ports.sh.

# Zig's Clang and libc++ compile it, and the programs run on the system's own musl.
port_musl() {
  install_packages musl
  install_zig
  local processor file=$cache/cross/musl.ini
  processor=$(uname -m)
  # Zig would give each thread 8 MB of stack, where musl gives 128 KB, and trap undefined behaviour in debug code.
  cat >"$file" <<END
[constants]
zig = '$zig'

[binaries]
c = [zig, 'cc', '-target', '$processor-linux-musl', '-dynamic']
cpp = [zig, 'c++', '-target', '$processor-linux-musl', '-dynamic']
ar = [zig, 'ar']

[built-in options]
cpp_args = ['-g0', '-fno-sanitize=undefined']
cpp_link_args = ['-Wl,-z,stack-size=131072']

[properties]
needs_exe_wrapper = false

[host_machine]
system = 'linux'
cpu_family = '$processor'
cpu = '$processor'
endian = 'little'
END
  build_variant musl --cross-file "$file" -Dopencl=false
  meson test -C "$build" --no-rebuild --print-errorlogs
}

# The tests build in a root that has build tools and no library but the compiler's own.
port_wraps() {
  local system=$cache/roots/bare
  install_packages debootstrap git cmake pkg-config meson
  install_python requirements.txt
  mkdir -p "$cache/roots"
  [[ -x $system/usr/bin/meson ]] ||
    as_root debootstrap --variant=minbase --include=g++,meson,ninja-build,cmake bookworm "$system" >&2
  (cd "$root" && "$venv/bin/pytest" --all tests/packaging/test_offline.py)
}
