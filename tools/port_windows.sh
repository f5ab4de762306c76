# `./dev port windows`: cross-builds with MinGW, and tests under Wine. Sourced by ports.sh.

# A Wine folder of Inlay's own, with a server that stays between tests: starting one takes seconds.
start_wine() {
  export WINEPREFIX=$cache/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
  export LC_ALL=C.UTF-8 # Wine takes file names and arguments in this encoding.
  unset DISPLAY
  mkdir -p "$WINEPREFIX"
  wineserver --persistent=300 || true # One may be running.
  # Its services would otherwise hold the first test's output open.
  wine wineboot &>"$WINEPREFIX/boot.log" </dev/null
}

# MinGW's linker takes minutes over programs with much unoptimised code, and Debian's compiler ignores -fuse-ld.
# The library and the command line keep the linker that users have.
link_tests_with_lld() {
  export COMPILER_PATH=$cache/cross/lld
  mkdir -p "$COMPILER_PATH"
  cat >"$COMPILER_PATH/collect2" <<'END'
#!/bin/bash
[[ $* =~ (_test|build_a_graph)\.exe\  ]] || exec x86_64-w64-mingw32-ld "$@"
exec ld.lld "${@/--allow-shlib-undefined/--no-undefined}"
END
  chmod +x "$COMPILER_PATH/collect2"
}

port_windows() {
  install_packages g++-mingw-w64-x86-64-posix wine wine64 pocl-opencl-icd ocl-icd-libopencl1 cmake git lld
  install_python requirements.txt
  compile inlay # To be timed beside it.
  start_wine
  (link_tests_with_lld; build_variant windows --cross-file "$root/packaging/windows-x86_64.ini" -Ddefault_library=both)
  build=$root/build-windows
  start_wine # A long build outlasts the server.
  local status=0
  # Meson puts MinGW's linker first on the path, where PoCL would take it.
  meson test -C "$build" --no-rebuild --print-errorlogs --timeout-multiplier 2 --wrapper "env 'PATH=$PATH'" || status=1
  (cd "$root" && INLAY_WINE=1 "$venv/bin/pytest" tests/platform/test_windows.py) || status=1
  local library
  library=$(dirname "$(x86_64-w64-mingw32-g++-posix -print-libgcc-file-name)")/include/c++
  lint_for windows --target=x86_64-w64-mingw32 -nostdinc++ "-isystem$library"{,/x86_64-w64-mingw32} || status=1
  run_tool bench_windows || status=1
  return $status
}
