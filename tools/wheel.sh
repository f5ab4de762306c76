# `./dev wheel [PYTHON]`: a manylinux wheel in dist/. Sourced by ./dev.

glibc=2.28

# A new GCC that links against an old C library.
install_manylinux_compiler() {
  local folder=$1 platform=linux-64
  [[ $(uname -m) == x86_64 ]] || platform=linux-$(uname -m)
  [[ ! -f $folder/complete ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "./dev wheel takes its compiler from conda-forge, and needs micromamba for that." >&2
    exit $download_failed
  fi
  rm -rf "$folder"
  micromamba create -q -y -p "$folder" --override-channels -c conda-forge \
    "gxx_impl_$platform=14" "sysroot_$platform=$glibc" >&2
  # It would name its own folder in each library's search path.
  sed -i -E 's/-rpath +[^ }]+//g' "$folder"/lib/gcc/*/*/specs
  touch "$folder/complete"
}

build_wheel() {
  local python=$1 out=$2 compiler=$cache/manylinux tag
  tag=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))')
  local tools=$cache/wheel/$tag prefix=$compiler/bin/$(uname -m)-conda-linux-gnu
  install_manylinux_compiler "$compiler"
  [[ -x $tools/bin/pip ]] || "$python" -m venv --clear "$tools"
  "$tools/bin/pip" install -q -r "$root/tools/requirements-wheel.txt" >&2
  # libgcc stays shared, since the C library unwinds an exiting thread with the system's copy.
  PATH=$tools/bin:$PATH CXX="ccache $prefix-g++" LDFLAGS=-static-libstdc++ \
    pip wheel -q --no-deps --no-build-isolation --wheel-dir "$out/plain" "$root" -Cbuild-dir="$root/build-wheel-$tag" \
    -Csetup-args=--wrap-mode=forcefallback -Csetup-args=-Dxnnpack=false -Ccompile-args="-j${JOBS:-$(nproc)}" >&2
  PATH=$tools/bin:$PATH auditwheel repair --strip --plat "manylinux_${glibc/./_}_$(uname -m)" --wheel-dir "$out" \
    "$out"/plain/*.whl >&2
}

# First with nothing but NumPy. Then the package's tests use that installation, if their Python can load it.
test_wheel() {
  local python=$1 wheel=$2 folder=$3
  "$python" -m venv "$folder/venv"
  "$folder/venv/bin/pip" install -q "$wheel" >&2
  cp "$root"/{tests/packaging/installed_package.py,examples/digits.onnx,README.md} "$folder"
  (cd "$folder" && env -i venv/bin/python installed_package.py digits.onnx README.md)
  install_python requirements.txt
  if "$venv/bin/pip" install -q --no-deps --target "$folder/packages" "$wheel" 2>/dev/null; then
    install_packages pocl-opencl-icd ocl-icd-libopencl1
    (cd "$root" && INLAY_PYTHON_PACKAGES=$folder/packages "$venv/bin/pytest" tests/python "${@:4}")
  else
    echo "Skipped tests/python: $venv has another version of Python." >&2
  fi
}

wheel() {
  local python=python3
  [[ ${1:--} == -* ]] || { python=$1; shift; }
  install_packages g++ ccache python3-dev python3-venv ca-certificates
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  build_wheel "$python" "$scratch"
  test_wheel "$python" "$scratch"/*.whl "$scratch" "$@"
  mkdir -p "$root/dist"
  cp "$scratch"/*.whl "$root/dist"
  echo "Made dist/$(basename "$scratch"/*.whl)"
}
