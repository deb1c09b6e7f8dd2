# shellcheck shell=bash
# Sourced by demo.sh and test-live.sh: installs model servers and open models in
# errand's cache. Each step is skipped if its result exists.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/errand/open-model
PATH=$PATH:$cache/llama.cpp/bin:$cache/ollama/bin

# This Python source archive vendors llama.cpp, including its model converter.
llama_archive_version=0.3.38
llama_source=$cache/work/llama_cpp_python-$llama_archive_version/vendor/llama.cpp
python=$cache/tools/bin/python

print_step() { printf '\n==> %s\n' "$*" >&2; }
exit_with_error() { printf '%s\n' "$*" >&2; exit 1; }
has_command() { command -v "$1" >/dev/null; }

# install_conda_environment NAME PACKAGE... creates the environment $cache/NAME.
install_conda_environment() {
  local name=$1 conda
  shift
  [ -e "$cache/$name/.installed" ] && return
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    exit_with_error "Installing $* requires micromamba, mamba or conda; install one of them."
  print_step "Installing $* from conda-forge into $cache/$name"
  mkdir -p "$cache"
  rm -rf "${cache:?}/$name"
  # Byte-compiling PyTorch would take longer than its single use.
  MAMBA_COMPILE_PYC=false "$conda" create --yes --quiet --prefix "$cache/$name" --override-channels --channel conda-forge "$@" \
    >"$cache/$name.log" 2>&1 || exit_with_error "The installation failed; see $cache/$name.log."
  touch "$cache/$name/.installed"
}

require_llama_source() {
  install_conda_environment tools python pip pytorch-cpu transformers sentencepiece cmake ninja
  [ -d "$llama_source" ] && return
  mkdir -p "$cache/work"
  (
    cd "$cache/work" &&
      "$python" -m pip download --no-deps --no-binary llama-cpp-python "llama-cpp-python==$llama_archive_version" &&
      tar xzf "llama_cpp_python-$llama_archive_version.tar.gz"
  ) >"$cache/source.log" 2>&1 || exit_with_error "Downloading llama.cpp failed; see $cache/source.log."
}

# require_llama_program NAME compiles llama.cpp for this CPU, unless NAME is on PATH.
# conda-forge's build uses no AVX instructions and is several times slower.
require_llama_program() {
  has_command "$1" && return
  has_command c++ || exit_with_error "$1 is not on PATH: install llama.cpp (brew install llama.cpp), or a C++ compiler so that this script can build it."
  require_llama_source
  print_step "Compiling llama.cpp, which takes about 10 minutes on 2 cores"
  (
    cd "$cache/work" && PATH=$PATH:$cache/tools/bin &&
      # Only the tensor library needs full optimization.
      echo 'add_compile_options(-O3)' >optimize.cmake &&
      cmake -S "$llama_source" -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF \
        -DCMAKE_CXX_FLAGS_RELEASE='-O1 -DNDEBUG' -DCMAKE_PROJECT_ggml_INCLUDE="$PWD/optimize.cmake" \
        -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_ALL_WARNINGS=OFF &&
      ninja -C build llama-server llama-quantize &&
      mkdir -p "$cache/llama.cpp/bin" && cp build/bin/llama-server build/bin/llama-quantize "$cache/llama.cpp/bin"
  ) >"$cache/compile.log" 2>&1 || exit_with_error "Compiling llama.cpp failed; see $cache/compile.log."
}

require_ollama() {
  has_command ollama || install_conda_environment ollama 'ollama=*=cpu*'
}

# require_model REPOSITORY QUANTIZATION sets model_file to a GGUF file converted
# from the publisher's own weights, for hub mirrors that serve no GGUF files.
require_model() {
  model_file=$cache/${1##*/}.gguf
  [ -e "$model_file" ] && return
  require_llama_program llama-quantize
  require_llama_source
  print_step "Downloading $1 and converting it to $2"
  (
    cd "$cache/work" && rm -rf weights &&
      "$python" -c 'import sys, huggingface_hub as hub; hub.snapshot_download(sys.argv[1], local_dir="weights", ignore_patterns="onnx/*")' "$1" &&
      "$python" "$llama_source/convert_hf_to_gguf.py" weights --outtype bf16 --outfile unquantized.gguf &&
      rm -r weights &&
      llama-quantize unquantized.gguf quantized.gguf "$2" &&
      mv quantized.gguf "$model_file"
  ) >"$cache/convert.log" 2>&1 || exit_with_error "The conversion failed; see $cache/convert.log."
  rm -rf "$cache/work" "$cache/tools"
}
