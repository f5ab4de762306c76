# `./dev port macos` and `./dev port android`, as far as a Linux machine can go. Sourced by ports.sh.

# Unoptimised, since nothing here can run it. The C++ tests are written for Linux and Windows.
port_macos() {
  install_zig
  local file=$cache/cross/macos.ini
  cat >"$file" <<END
[binaries]
c = ['$zig', 'cc', '-target', 'aarch64-macos']
cpp = ['$zig', 'c++', '-target', 'aarch64-macos']
ar = ['$zig', 'ar']

[built-in options]
cpp_args = ['-g0', '-fno-sanitize=undefined']

[host_machine]
system = 'darwin'
cpu_family = 'aarch64'
cpu = 'arm64'
endian = 'little'
END
  build_variant macos --cross-file "$file" -Dtests=false -Doptimization=0 -Ddefault_library=both
  # Zig's own C++ library is too new for this clang-tidy.
  install_packages "libc++-$llvm-dev"
  lint_for macos --target=aarch64-apple-macos13 -nostdlibinc "-isystem/usr/lib/llvm-$llvm/include/c++/v1" \
    "-idirafter${zig%/*}/lib/libc/include/any-darwin-any"
}

write_script() {
  printf '#!/bin/sh\nexec %s "$@"\n' "${*:2}" >"$1"
  chmod +x "$1"
}

# Android's cross file, with Zig under the names of the NDK's tools. Zig has the same Clang and libc++, but
# musl in place of bionic, which lets qemu run the result.
port_android() {
  install_packages qemu-user
  install_python requirements.txt
  install_zig
  local tools=$cache/cross/ndk flags=(-target aarch64-linux-musl -g0 -fno-sanitize=undefined) core
  mkdir -p "$tools"
  write_script "$tools/aarch64-linux-android26-clang" "'$zig'" cc "${flags[@]}"
  write_script "$tools/aarch64-linux-android26-clang++" "'$zig'" c++ "${flags[@]}"
  write_script "$tools/llvm-ar" "'$zig'" ar
  PATH=$tools:$PATH build_variant android --cross-file "$root/packaging/android-arm64.ini" \
    -Dtests=false -Dexamples=false
  # Without dot products, and with them.
  for core in cortex-a53 cortex-a76; do
    mkdir -p "$build/$core"
    write_script "$build/$core/inlay" qemu-aarch64 -cpu $core "'$build/inlay'"
    INLAY_BUILD=$build/$core run_tool compare mlperf_tiny_{kws_int8,resnet_{float,int8},vww_{float,int8}} \
      mnist_lstm_float dtln_stage2_dynamic_range silero_vad gtcrn_stream ultraface_rfb_320 shufflenet_v2_int8
  done
}
