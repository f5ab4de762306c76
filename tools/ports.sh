# `./dev port`: the build and the tests on other systems, compilers and processors. Sourced by ./dev.

source "$root/tools/port_linux.sh"
source "$root/tools/port_arm64.sh"
source "$root/tools/port_windows.sh"

# Sets $zig to a cross compiler from PyPI, which has the C and C++ libraries of many systems.
# Debian 12's Meson does not know its linker, so a newer one comes first on the path.
install_zig() {
  local venv=$cache/cross
  install_python requirements-zig.txt
  zig=$(echo "$venv"/lib/python3*/site-packages/ziglang/zig)
  PATH=$venv/bin:$PATH
}

# Into build-NAME, with warnings as errors.
build_variant() {
  build=$root/build-$1
  [[ -f $build/build.ninja ]] || configure -Dwerror=true "${@:2}"
  compile
}

test_variant() {
  install_packages "${test_packages[@]}"
  meson test -C "$build" --no-rebuild --print-errorlogs "$@"
}

# A system, and the flags with which Clang finds its headers.
lint_for() {
  local flags=("${@:2}")
  install_packages git "clang-format-$llvm" "clang-tidy-$llvm"
  install_python requirements.txt
  INLAY_BUILD=$build run_tool lint --llvm-suffix="$llvm_suffix" --system "$1" "${flags[@]/#/--flag=}"
}

port_clang() {
  install_packages "clang-$llvm"
  CXX="ccache clang++$llvm_suffix" build_variant clang
  test_variant
}

port_without() {
  build_variant "no-$1" "-D$1=false"
  test_variant
}

# Unpacks Debian's arm64 libraries into a folder, leaving this system's package lists as they are.
fetch_arm64_libraries() {
  local sysroot=$1 package
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State::Lists="$sysroot/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$sysroot/cache")
  mkdir -p "$sysroot/lists/partial" "$sysroot/cache/archives/partial"
  "${apt[@]}" update
  "${apt[@]}" -o Debug::NoLocking=1 install -y --download-only --no-install-recommends \
    libhwy-dev libxnnpack-dev libpthreadpool-dev libstb-dev catch2
  for package in "$sysroot"/cache/archives/*.deb; do
    # The cross compiler has its own C and C++ libraries.
    [[ ${package##*/} =~ ^(libc6|libgcc|libstdc|gcc-) ]] || dpkg-deb -x "$package" "$sysroot"
  done
}

port_aarch64() {
  install_packages g++-aarch64-linux-gnu qemu-user
  local sysroot=$cache/roots/arm64
  local libraries=$sysroot/usr/lib/aarch64-linux-gnu
  [[ -d $libraries ]] || fetch_arm64_libraries "$sysroot"
  cat >"$sysroot/cross.ini" <<END
[binaries]
cpp = ['ccache', 'aarch64-linux-gnu-g++']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-cpu', 'cortex-a72', '-L', '/usr/aarch64-linux-gnu']

[built-in options]
cpp_args = ['-Wno-psabi']
cpp_link_args = ['-L$libraries', '-Wl,--disable-new-dtags,-rpath,$libraries']

[properties]
pkg_config_libdir = ['$libraries/pkgconfig', '$sysroot/usr/share/pkgconfig', '/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'armv8-a'
endian = 'little'
END
  build_variant aarch64 --cross-file "$sysroot/cross.ini" -Dopencl=false
  meson test -C "$build" --no-rebuild --print-errorlogs --timeout-multiplier 4
  # That core has no extensions. These add dot products, and then the matrix instructions.
  local core suite
  for core in cortex-a76 max; do
    for suite in cpu_quantized cpu_matrix cpu_narrow; do
      qemu-aarch64 -cpu $core -L /usr/aarch64-linux-gnu "$build/tests/${suite}_test"
    done
  done
  lint_for aarch64 --target=aarch64-linux-gnu
}

# Runs in a mount namespace of its own, so that no mount outlives it.
enter_debian_root() {
  local system=$1 checkout=$2 caches=$3 folder
  for folder in dev proc sys; do mount --rbind "/$folder" "$system/$folder"; done
  # Compiled objects, kernels and exported models are keyed well enough to be shared.
  for folder in ccache pocl inlay/models; do
    mkdir -p "$system/root/.cache/$folder"
    mount --bind "$caches/$folder" "$system/root/.cache/$folder"
  done
  if [[ -d $checkout/../shared ]]; then
    mkdir -p "$system/src/shared"
    mount --bind -o ro "$checkout/../shared" "$system/src/shared"
  fi
  chroot "$system" env -u XDG_CACHE_HOME HOME=/root PATH=/usr/sbin:/usr/bin \
    sh -c 'cd /src/inlay && ./dev build -Dwerror=true && ./dev run && ./dev test'
}

port_debian() {
  local system=$cache/roots/$1
  install_packages debootstrap git
  mkdir -p "$cache"/{roots,models,../ccache,../pocl}
  [[ -x $system/usr/bin/apt-get ]] || as_root debootstrap --variant=minbase "$1" "$system" >&2
  # It reaches the network as this machine does.
  as_root cp -Lr --parents /etc/hosts /etc/resolv.conf "$system"
  if [[ -d /usr/local/share/ca-certificates ]]; then
    as_root cp -Lr --parents /usr/local/share/ca-certificates "$system"
  fi
  as_root mkdir -p "$system/src/inlay"
  as_root find "$system/src/inlay" -mindepth 1 -maxdepth 1 ! -name build -exec rm -r {} +
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" -c --null --ignore-failed-read -T - | as_root tar -C "$system/src/inlay" -x
  as_root unshare --mount bash -ec "$(declare -f enter_debian_root); enter_debian_root \"\$@\"" - \
    "$system" "$root" "$cache/.."
}

port() {
  case ${1:-} in
    debian12) port_debian bookworm ;;
    debian13) port_debian trixie ;;
    clang | aarch64 | android | macos | musl | windows | wraps) "port_$1" ;;
    no-opencl | no-xnnpack) port_without "${1#no-}" ;;
    *) usage >&2; exit 2 ;;
  esac
}
