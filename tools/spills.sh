# `./dev spills`, which sources this: installs the two GPU compilers for tools/spills.py.

# Intel's package also holds a driver, which must stay out of the system's list.
install_ocloc() {
  install_packages libigc1 libigdfcl1 libigdgmm12
  [[ ! -x $1/usr/bin/ocloc ]] || return 0
  echo "Unpacking intel-opencl-icd into $1" >&2
  rm -rf "$1" && mkdir -p "$1"
  as_root apt-get update -qq >&2
  (cd "$1" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download intel-opencl-icd >&2)
  dpkg-deb -x "$1"/*.deb "$1"
}

spills() {
  local ocloc=$cache/drivers/ocloc
  if ! grep -qs '^12' /etc/debian_version || [[ $(uname -m) != x86_64 ]]; then
    echo "./dev spills takes its compilers from Debian 12 on x86-64" >&2
    exit 1
  fi
  install_python requirements.txt
  install_packages ocl-icd-libopencl1 clang-16 rocm-device-libs
  install_ocloc "$ocloc"
  install_intel_opencl
  [[ " $* " == *" --help "* ]] || compile inlay tests/backends/opencl/posing_layer.so
  LD_LIBRARY_PATH=$ocloc/usr/lib/x86_64-linux-gnu${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    run_tool spills --ocloc "$ocloc/usr/bin/ocloc" --clang clang-16 \
    --device-libraries /usr/lib/x86_64-linux-gnu/amdgcn/bitcode "$@"
}
