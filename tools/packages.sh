# The system's packages, by Debian's names. They are installed on Debian, and named on Fedora and Arch. Sourced by ./dev.

os_release=/etc/os-release

# A pattern for Debian's name, then Fedora's and Arch's. A dash means that there is none to install, and that the build
# or the tests do without it.
other_names='
g++                       gcc-c++                    gcc
meson                     meson                      meson
ninja-build               ninja-build                ninja
pkg-config                pkgconf-pkg-config         pkgconf
ccache                    ccache                     ccache
libxnnpack-dev            xnnpack-devel              -
libpthreadpool-dev        pthreadpool-devel          -
libhwy-dev                highway-devel              highway
opencl-c-headers          opencl-headers             opencl-headers
ocl-icd-opencl-dev        OpenCL-ICD-Loader-devel    ocl-icd
ocl-icd-libopencl1        OpenCL-ICD-Loader          ocl-icd
libclblast1               clblast                    clblast
libprotozero-dev          protozero-devel            -
libflatbuffers-dev        flatbuffers-devel          flatbuffers
flatbuffers-compiler      flatbuffers-compiler       flatbuffers
nlohmann-json3-dev        json-devel                 nlohmann-json
libxxhash-dev             xxhash-devel               xxhash
libcli11-dev              cli11-devel                cli11
libstb-dev                stb-devel                  stb
catch2                    catch-devel                catch2
python3-venv              python3                    python
python3-dev               python3-devel              python
ca-certificates           ca-certificates            ca-certificates
pocl-opencl-icd           pocl                       pocl
locales                   glibc-locale-source        glibc
time                      time                       time
git                       git                        git
cmake                     cmake                      cmake
qemu-user                 qemu-user                  qemu-user
python-matplotlib-data    -                          -
pocketsphinx-testdata     -                          -
clang-format-*            clang-tools-extra          clang
clang-tidy-*              clang-tools-extra          clang
clang-*                   clang                      clang
libc++-*                  libcxx-devel               libc++
libclang-rt-*             compiler-rt                compiler-rt
lld                       lld                        lld
llvm-*                    llvm                       llvm
libgomp1                  libgomp                    gcc
debootstrap               debootstrap                debootstrap
musl                      musl-libc                  musl
g++-mingw-w64-x86-64-posix mingw64-gcc-c++           mingw-w64-gcc
wine*                     wine                       wine
'

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# debian, fedora, arch or other. A distribution that derives from one of them counts as it.
distribution() {
  local names
  names=" $(source "$os_release" 2>/dev/null && echo "${ID:-} ${ID_LIKE:-}" || true) "
  case $names in
    *' fedora '*) echo fedora; return ;;
    *' arch '*) echo arch; return ;;
  esac
  if command -v dpkg-query >/dev/null; then echo debian
  elif command -v dnf >/dev/null; then echo fedora
  elif command -v pacman >/dev/null; then echo arch
  else echo other
  fi
}

install_on_debian() {
  local package state missing=()
  for package in "$@"; do
    state=$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) || true
    [[ $state =~ (^|$'\n')(installed|triggers) ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=600 "${missing[@]}" >&2
}

# What DISTRIBUTION calls Debian's PACKAGE; nothing if the table does not say.
name_on() {
  local pattern fedora arch
  while read -r pattern fedora arch; do
    # shellcheck disable=SC2053
    if [[ $2 == $pattern ]]; then echo "${!1}"; return; fi
  done <<<"$other_names"
}

mentioned=' - '

# Prints the command that installs what is missing, once, and goes on: the wraps stand in for missing libraries.
advise() {
  local system=$1 package name missing=() unknown=() query=(rpm -q --whatprovides) install='dnf install'
  if [[ $system == arch ]]; then query=(pacman -T) install='pacman -S --needed'; fi
  for package in "${@:2}"; do
    name=$(name_on "$system" "$package")
    [[ $mentioned != *" ${name:-$package} "* ]] || continue
    mentioned+="${name:-$package} "
    if [[ -z $name ]]; then unknown+=("$package")
    elif ! "${query[@]}" "$name" &>/dev/null; then missing+=("$name")
    fi
  done
  ((${#missing[@]} == 0)) || printf 'Some packages are missing. To install them, run:\n  sudo %s\n' "$install ${missing[*]}" >&2
  ((${#unknown[@]} == 0)) || echo "This also needs what Debian calls: ${unknown[*]}" >&2
}

# On any other system, Meson reports what is missing.
install_packages() {
  local system
  system=$(distribution)
  case $system in
    debian) install_on_debian "$@" ;;
    fedora | arch) advise "$system" "$@" ;;
  esac
}
